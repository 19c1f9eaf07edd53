// Package gateway is a sandbox's only way to the network. [Attach] is for the caller of a command. The
// gateway itself is one process for each sandbox: this program started again, which takes over in this
// package's init. It is handed its rules and secrets for each command, and reads no configuration.
//
// It answers the lookup of a listed name with an address that stands for that name, and listens there on
// the listed ports (see package uplink). It dials only an address that it has checked. No query for another
// name leaves the machine. The newest command's rules replace all earlier ones, for open connections too.
//
// A connection must name the host that it was opened to, or another listed one: in TLS by its server
// name, and in plain HTTP by the Host of every request. TLS is opened only for a host that has a
// credential. There the value takes the place of the stand-in in headers, and the stand-in takes the place
// of the value in all that comes back. Plain HTTP carries a value only if its binding says so.
//
// Commands trust the gateway's authority through SSL_CERT_FILE and variables like it. One is JAVA_TOOL_OPTIONS,
// which makes a JVM print a "Picked up" line.
//
// Not covered:
//   - Data can be sent to any listed host, and a credential can be used there for all that it allows.
//   - TLS that is not opened hides its Host, so a server that ignores the server name can lead to others.
//     On ports other than 80 and 443, TLS and HTTP are recognised by their first packet.
//   - A server can give a credential away in a form that is not masked, such as in part or in an archive.
//   - A proxy resolves names itself, so behind one the address that is reached cannot be checked.
//   - Only TCP is carried, and only address records are served.
//   - On ports 80 and 443 the client must speak first.
//   - Where TLS is opened, a client that offers HTTP/1.1 gets it, WebSockets are not compressed, no other upgrade
//     works, and a request for several ranges gets the whole file. A process that started before a host was bound
//     does not trust the gateway for it.
//   - A reply that cannot be searched for a secret fails: any content encoding but gzip, compressed gRPC, and a
//     character set other than ASCII's that the request chose.
package gateway

import "time"

// Limits, for each sandbox.
const (
	maxConnections = 1024
	// maxNames bounds the names that have an address, beyond those that are listed exactly. The one that
	// was looked up longest ago makes room.
	maxNames       = 1024
	maxLookups     = 256 // that wait at once
	maxHeaderBytes = 64 << 10
	maxQuestions   = 16 // for each command
	maxNotices     = 10 // for each command
	// maxLogged bounds a minute's entries of each decision.
	maxLogged = 120
)

const (
	connectTimeout = 15 * time.Second
	// greetingTimeout bounds the wait for a TLS handshake or a request's header.
	greetingTimeout = 2 * time.Minute
	// answerTimeout bounds the wait of a gateway and its client for each other.
	answerTimeout = 30 * time.Second
	// retryDelay is for a shortage of descriptors or memory.
	retryDelay = 50 * time.Millisecond
)
