package mcpserver

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
)

const readFileHelp = "Read a text file or an image where commands run, or a result's stdout_path or stderr_path. " +
	"Long text comes in parts: call again from next_offset. " +
	"If masked is true, secrets in it were replaced; write_file and edit_file put them back in lines that you " +
	"leave unchanged."

type readInput struct {
	Path string `json:"path" jsonschema:"The file, absolute or relative to the session's directory."`
	Place
	StartLine uint `json:"start_line,omitempty" jsonschema:"The first line to read, counting from 1."`
	EndLine   uint `json:"end_line,omitempty" jsonschema:"The last line to read."`
	Offset    uint `json:"offset,omitempty" jsonschema:"The next_offset of an earlier call."`
}

type readOutput struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
	// Lines counts the whole file's, and StartLine is the one in which Text starts.
	Lines      int    `json:"lines"`
	StartLine  int    `json:"start_line"`
	Text       string `json:"text"`
	NextOffset int    `json:"next_offset,omitempty"`
	Masked     bool   `json:"masked,omitempty"`
}

func (s *server) readFile(ctx context.Context, _ *mcp.CallToolRequest, in readInput) (*mcp.CallToolResult, any, error) {
	if in.EndLine > 0 && in.EndLine < in.StartLine {
		return nil, nil, abi.Errorf(abi.Invalid, "end_line is before start_line")
	}
	fetch, mask := s.fetch, s.maskerOf(ctx, in.Place)
	if s.copies.has(in.Path) {
		fetch, mask = s.fetchCopy, s.runtime.MaskSecrets
	}
	info, content, err := fetch(ctx, in.Place, in.Path)
	if err != nil {
		return nil, nil, explain(err)
	}
	if mediaType := http.DetectContentType(content); isImage(mediaType) {
		image := &mcp.ImageContent{Data: content, MIMEType: mediaType}
		return &mcp.CallToolResult{Content: []mcp.Content{image}}, nil, nil
	}

	// The whole is masked before it is cut, so that no offset can split a secret.
	text, err := maskedText(content, mask)
	if err != nil {
		return nil, nil, explain(err)
	}
	limit, err := s.maxBytes()
	if err != nil {
		return nil, nil, explain(err)
	}
	out := partOf(text, in, limit, readOutput{Path: info.Path, Bytes: info.Size, Masked: text != string(content)})
	if out.Masked {
		s.masked.remember(out.Text)
	}
	return nil, out, nil
}

// partOf adds to out as much of the text that was asked for as a result can hold.
func partOf(text string, in readInput, limit int, out readOutput) readOutput {
	first, last := len(text), len(text)
	offset := 0
	for line := range strings.Lines(text) {
		out.Lines++
		if uint(out.Lines) == max(1, in.StartLine) {
			first = offset
		}
		offset += len(line)
		if uint(out.Lines) == in.EndLine {
			last = offset
		}
	}
	start := min(max(first, int(min(in.Offset, uint(len(text))))), last)
	out.StartLine = 1 + strings.Count(text[:start], "\n")
	return fit(limit, func(allowance int) readOutput {
		end := min(start+allowance, last)
		for end < last && !utf8.RuneStart(text[end]) {
			end++
		}
		part := out
		part.Text = text[start:end]
		if end < last {
			part.NextOffset = end
		}
		return part
	})
}

// fetchCopy is [server.fetch] for the fuller copy of a command's output.
func (s *server) fetchCopy(_ context.Context, _ Place, path string) (runtime.FileInfo, []byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = abi.Errorf(abi.Invalid, "that copy has made room for newer ones").WithHint("run the command again")
	}
	plain := escapeCodes().ReplaceAll(bytes.ToValidUTF8(content, []byte("\uFFFD")), nil)
	return runtime.FileInfo{Path: path, Size: int64(len(content))}, plain, err
}
