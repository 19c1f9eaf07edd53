package mcpserver

import (
	"bytes"
	"context"
	"slices"
	"unicode/utf8"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
)

// maxInline bounds a file that is read whole into memory, and the images of one result.
const maxInline = 5 << 20

// isImage is true of what a model can be shown. A result with one has no structured content, since
// several clients drop everything else if it has.
func isImage(mediaType string) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType)
}

func (s *server) fileOptions(place Place) runtime.FileOptions {
	return runtime.FileOptions{Backend: place.Backend, FromLaunchDir: s.startsAfresh(terminalInput{Place: place})}
}

// fetch returns the whole of a file where commands run.
func (s *server) fetch(ctx context.Context, place Place, path string) (runtime.FileInfo, []byte, error) {
	session, err := s.sessionOf(place)
	if err != nil {
		return runtime.FileInfo{}, nil, err
	}
	var content bytes.Buffer
	options := s.fileOptions(place)
	options.MaxBytes = maxInline
	info, err := session.ReadFile(ctx, path, &content, options)
	return info, content.Bytes(), err
}

// maskerOf returns what masks the text of a file where commands run.
func (s *server) maskerOf(ctx context.Context, place Place) func(string) (string, error) {
	return func(text string) (string, error) {
		session, err := s.sessionOf(place)
		if err != nil {
			return "", err
		}
		return session.MaskSecrets(ctx, place.Backend, text)
	}
}

// maskedText returns a file's content as a model is shown it.
func maskedText(content []byte, mask func(string) (string, error)) (string, error) {
	if !utf8.Valid(content) {
		return "", abi.Errorf(abi.Invalid, "the file is not UTF-8 text").WithHint("use the terminal tool for it")
	}
	return mask(string(content))
}
