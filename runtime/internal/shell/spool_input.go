package shell

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// A spool's input goes in numbered pieces. A small piece is part of a request's text. A large
// one is uploaded as a file, if the backend can do that, and counts only once spool.bash has
// found all of it there.
const (
	// maxPiece is the input that one request carries. As base64, and with spool.bash, it
	// stays under 64 KiB.
	maxPiece = 42 << 10
	// maxPieces may wait in the sandbox for the command to read them.
	maxPieces = 8

	// maxUpload is the input that one file carries, and maxUploads of those may wait.
	maxUpload  = 4 << 20
	maxUploads = 2
	// sharedUpload bounds the sum of one file of each command in a sandbox. A container's
	// /dev/shm often has no more than 64 MiB.
	sharedUpload = 12 << 20

	// Input is sent when it has paused for maxPause, or has been gathered for maxGathering.
	maxPause     = 10 * time.Millisecond
	maxGathering = 200 * time.Millisecond
)

// Upload is a backend's Upload, for one sandbox.
type Upload func(ctx context.Context, path string, data []byte) error

var errNotUploaded = errors.New("the file did not arrive whole")

// A spoolInput is the input that a spool has yet to pass on.
type spoolInput struct {
	unsent bytes.Buffer
	more   bool // further input may come
	pieces int  // sent so far
	ended  bool // the end of the input has been sent

	awaited int  // the piece that the command must have read before another is sent
	full    bool // it has not

	upload Upload
	// uploadSize shrinks after a failure, which a limit on size, time or space may have
	// caused, and grows back slowly. At maxPiece or less, nothing more is uploaded.
	uploadSize int
	// uploaders counts the sandbox's spools that have uploaded, and counted says that this is one.
	uploaders *atomic.Int32
	counted   bool
}

// pieceSize returns the most that the next piece may hold.
func (in *spoolInput) pieceSize() int {
	return max(maxPiece, min(in.uploadSize, sharedUpload/max(1, int(in.uploaders.Load()))))
}

// read takes what input there is, up to a piece.
func (in *spoolInput) read(input *os.File) error {
	const step = 64 << 10 // what a pipe holds
	began := time.Now()
	for in.more && time.Since(began) < maxGathering {
		wanted := min(in.pieceSize()-in.unsent.Len(), step)
		if wanted <= 0 {
			break
		}
		_ = input.SetReadDeadline(time.Now().Add(maxPause)) // the link's pipes have deadlines
		n, err := io.CopyN(&in.unsent, input, int64(wanted))
		switch {
		case errors.Is(err, io.EOF):
			in.more = false
		case errors.Is(err, os.ErrDeadlineExceeded):
			if n == 0 {
				return nil
			}
		case err != nil:
			return fmt.Errorf("reading the command's input: %w", err)
		}
	}
	return nil
}

// store returns the calls that pass on a small piece, and the end of the input.
func (in *spoolInput) store() (calls string) {
	if in.unsent.Len() > 0 && !in.full {
		calls = fmt.Sprintf("store %d %s\n", in.pieces, base64.StdEncoding.EncodeToString(in.unsent.Next(maxPiece)))
		in.pieces++
		in.awaited = max(in.awaited, in.pieces-maxPieces)
	}
	if in.unsent.Len() == 0 && !in.more && !in.ended {
		calls += fmt.Sprintf("end_input %d\n", in.pieces)
		in.ended = true
	}
	return calls
}

// release gives up the spool's share of sharedUpload.
func (in *spoolInput) release() {
	if in.counted {
		in.uploaders.Add(-1)
	}
}

// advance passes on the next of the input, and asks for output.
func (s *spool) advance(ctx context.Context) (reply, error) {
	in := &s.input
	if in.full || min(in.unsent.Len(), in.pieceSize()) <= maxPiece {
		calls := in.store()
		return s.pollAgain(ctx, calls, len(calls) > maxPiece)
	}
	if !in.counted {
		in.counted = true
		in.uploaders.Add(1)
	}
	got, err := s.uploadPiece(ctx)
	if errors.Is(err, errNotUploaded) {
		return s.pollAgain(ctx, "discard_uploads\n"+in.store(), true)
	}
	return got, err
}

// uploadPiece leaves the piece unsent if it returns errNotUploaded.
func (s *spool) uploadPiece(ctx context.Context) (reply, error) {
	in := &s.input
	piece := in.unsent.Bytes()[:min(in.unsent.Len(), in.pieceSize())]
	// Each attempt has a name of its own, since one that was given up may still be writing.
	name := "upload." + rand.Text()
	uploading, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	// The backend gets a copy, since it may go on reading after a failure.
	if err := in.upload(uploading, s.dir+"/"+name, bytes.Clone(piece)); err != nil {
		in.uploadSize /= 4
		if abi.AsError(err).Kind == abi.Unsupported {
			in.uploadSize = 0
		}
		return reply{}, errNotUploaded
	}

	awaited := in.awaited
	in.awaited = max(awaited, in.pieces+1-maxUploads)
	got, err := s.pollAgain(ctx, fmt.Sprintf("accept %d %s %d\n", in.pieces, name, len(piece)), true)
	if err != nil {
		in.awaited, in.uploadSize = awaited, in.uploadSize/4
		return reply{}, err
	}
	in.unsent.Next(len(piece))
	in.pieces++
	in.uploadSize = min(in.uploadSize+in.uploadSize/8, maxUpload)
	return got, nil
}
