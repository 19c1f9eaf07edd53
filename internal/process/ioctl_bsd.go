//go:build unix && !linux

package process

// bytesWaiting is FIONREAD, which x/sys does not define.
const bytesWaiting = 0x4004667f
