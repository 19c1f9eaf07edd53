// Package media finds the MEDIA:<path> tags with which a reply attaches files, and
// describes what became of each.
//
// Most programs call runtime.Session.DeliverMedia, which also checks and copies the
// files. A path from [Parse] is a model's word and no more: never open it.
//
// An unquoted path with spaces ends where it names a file; if it names none, at its first extension or else its
// first space. Tags in code, block quotes and JSON values stay as text, as do Hermes's [[audio_as_voice]] and
// [[as_document]].
package media

// MaxFileSize is the size of the largest file that is delivered.
const MaxFileSize = 50 << 20

// A Reply is a model's text without its tags, and a receipt for each file that they named.
type Reply struct {
	Text        string    `json:"text"`
	Attachments []Receipt `json:"attachments"`
}

// A Status says what became of a tag.
type Status string

// The statuses.
const (
	Delivered Status = "delivered"
	Denied    Status = "denied"
	NotFound  Status = "not_found"
	TooLarge  Status = "too_large"
	Failed    Status = "error"
)

// A Source is where a file was looked for.
type Source string

// The sources. A jail's files are on the host.
const (
	Host    Source = "host"
	Sandbox Source = "sandbox"
)

// A Receipt is the outcome of one tag.
type Receipt struct {
	// Tag is the path as the reply gave it. Repeats holds later tags for the same file.
	Tag     string   `json:"tag"`
	Repeats []string `json:"repeats,omitempty"`

	Status Status `json:"status"`
	Source Source `json:"source"`
	// Reason tells a model why the file was not delivered, and what to do instead.
	Reason string `json:"reason"`

	// Path is a private copy on this machine, which is kept for a day.
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
	// Name is what to call the file, and MediaType what its first bytes say that it is.
	Name      string `json:"name,omitempty"`
	MediaType string `json:"media_type,omitempty"`
}
