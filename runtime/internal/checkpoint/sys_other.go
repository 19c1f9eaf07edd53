//go:build !linux && !darwin

package checkpoint

import (
	"os"
	"time"
)

const supported = false

type dir int

func openPath(string) (dir, error)                   { return 0, ErrUnsupported }
func (dir) open(string) (dir, error)                 { return 0, ErrUnsupported }
func (dir) close()                                   {}
func (dir) names(int64) ([]string, error)            { return nil, ErrUnsupported }
func (dir) stat(string) (entry, error)               { return entry{}, ErrUnsupported }
func (dir) openFile(string) (*os.File, entry, error) { return nil, entry{}, ErrUnsupported }
func (dir) readlink(string) (string, error)          { return "", ErrUnsupported }
func (dir) create(string) (*os.File, error)          { return nil, ErrUnsupported }
func (dir) mkdir(string) error                       { return ErrUnsupported }
func (dir) symlink(_, _ string) error                { return ErrUnsupported }
func (dir) move(string, dir, string) error           { return ErrUnsupported }
func (dir) link(string, dir, string) error           { return ErrUnsupported }
func (dir) setAttributes(_, _ string) error          { return ErrUnsupported }
func readAttributes(int) string                      { return "" }
func (dir) writable() bool                           { return false }
func (dir) remove(entry) error                       { return ErrUnsupported }
func (dir) chmod(string, uint32) error               { return ErrUnsupported }
func (dir) chown(string, uint32, uint32) error       { return ErrUnsupported }
func (dir) setTime(string, time.Time) error          { return ErrUnsupported }
func (dir) born(string) int64                        { return 0 }
func bootID() string                                 { return "" }
func touch(string) error                             { return ErrUnsupported }
func diskSpace(string) (_, _ int64, _ error)         { return 0, 0, ErrUnsupported }
func gone(error) bool                                { return false }
func diskFull(error) bool                            { return false }
