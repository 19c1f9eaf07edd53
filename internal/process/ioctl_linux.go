package process

import "golang.org/x/sys/unix"

const bytesWaiting = unix.TIOCINQ
