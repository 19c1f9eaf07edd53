package mcpserver

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
)

const (
	writeFileHelp = "Create or replace a file where commands run, with the folders above it. " +
		"To change part of one, use edit_file."
	editFileHelp = "Replace exact text in a file where commands run. " +
		"old_text must occur once, unless replace_all is true; add the lines around it to make it so."
)

type writeInput struct {
	Path    string `json:"path" jsonschema:"The file, absolute or relative to the session's directory."`
	Content string `json:"content"`
	Base64  bool   `json:"base64,omitempty" jsonschema:"Whether content is base64, for binary data."`
	Place
}

type writeOutput struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
}

func (s *server) writeFile(
	ctx context.Context, request *mcp.CallToolRequest, in writeInput,
) (*mcp.CallToolResult, *writeOutput, error) {
	session, err := s.sessionOf(in.Place)
	if err != nil {
		return nil, nil, explain(err)
	}
	content, err := s.contentToWrite(ctx, session, in)
	if err != nil {
		return nil, nil, explain(err)
	}

	options := s.fileOptions(in.Place)
	call := in
	call.Content = fmt.Sprintf("%x", sha256.Sum256([]byte(in.Content))) // it is kept while the user thinks
	var first *mcp.CallToolResult
	if options.Ask = s.askerDuringCall(request); options.Ask == nil {
		options.Ask = s.answered(request, call, nil)
	}
	if options.Ask == nil {
		options.Ask = func(_ context.Context, question runtime.Question) (runtime.Answer, error) {
			first = s.putFirst(question, call)
			return runtime.Deny, errors.New("the answer comes with the next call")
		}
	}
	info, err := session.WriteFile(ctx, in.Path, strings.NewReader(content), options)
	if first != nil {
		return first, nil, nil
	}
	return nil, &writeOutput{Path: info.Path, Bytes: info.Size}, explain(err)
}

// contentToWrite decodes the content, and sees that no mask in it takes a secret's place.
func (s *server) contentToWrite(ctx context.Context, session *runtime.Session, in writeInput) (string, error) {
	content := in.Content
	if in.Base64 {
		decoded, err := base64.StdEncoding.DecodeString(content)
		if err != nil {
			return "", err
		}
		content = string(decoded)
	}
	options := s.fileOptions(in.Place)
	options.MaxBytes = maxInline
	restored, err := session.RestoreSecrets(ctx, in.Path, content, options)
	if err != nil || restored != content {
		return restored, err
	}
	return content, s.masked.check(content)
}

type editInput struct {
	Path       string `json:"path" jsonschema:"The file, absolute or relative to the session's directory."`
	OldText    string `json:"old_text" jsonschema:"The text to replace, exactly as read_file shows it."`
	NewText    string `json:"new_text"`
	ReplaceAll bool   `json:"replace_all,omitempty"`
	Place
}

type editOutput struct {
	Path     string `json:"path"`
	Bytes    int64  `json:"bytes"`
	Replaced int    `json:"replaced"`
}

// editFile works on the masked text. Whether a guess matched the real one would give a secret away.
func (s *server) editFile(
	ctx context.Context, request *mcp.CallToolRequest, in editInput,
) (*mcp.CallToolResult, *editOutput, error) {
	s.editing.Lock()
	defer s.editing.Unlock()
	_, content, err := s.fetch(ctx, in.Place, in.Path)
	if err != nil {
		return nil, nil, explain(err)
	}
	text, err := maskedText(content, s.maskerOf(ctx, in.Place))
	if err != nil {
		return nil, nil, explain(err)
	}
	edited, count, err := replace(text, in)
	if err != nil {
		return nil, nil, explain(err)
	}
	question, written, err := s.writeFile(ctx, request, writeInput{Path: in.Path, Content: edited, Place: in.Place})
	if question != nil || err != nil {
		return question, nil, err
	}
	return nil, &editOutput{Path: written.Path, Bytes: written.Bytes, Replaced: count}, nil
}

func replace(text string, in editInput) (edited string, count int, _ error) {
	oldText, newText := in.OldText, in.NewText
	// Models write plain line ends, whatever the file has.
	if lines := strings.Count(text, "\n"); lines > 0 && strings.Count(text, "\r\n") == lines {
		toCRLF := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		oldText, newText = toCRLF.Replace(oldText), toCRLF.Replace(newText)
	}
	switch count = strings.Count(text, oldText); {
	case oldText == "":
		return "", 0, abi.Errorf(abi.Invalid, "old_text is empty").WithHint("use write_file to make a file")
	case count == 0:
		return "", 0, abi.Errorf(abi.Invalid, "old_text is not in the file").
			WithHint("read the file again, and copy the text with its spaces and tabs")
	case count > 1 && !in.ReplaceAll:
		return "", 0, abi.Errorf(abi.Invalid, "old_text occurs %d times", count).
			WithHint("add the lines around the one that you mean, or set replace_all")
	case len(text)+count*(len(newText)-len(oldText)) > maxRequest:
		return "", 0, abi.Errorf(abi.LimitExceeded, "the file would be longer than %d MiB", maxRequest>>20).
			WithHint("change it with a command such as sed")
	}
	return strings.ReplaceAll(text, oldText, newText), count, nil
}
