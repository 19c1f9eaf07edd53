package mcpserver

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/media"
)

const (
	readFileHelp = "Read a text file or an image where commands run. Long text comes in parts: call again " +
		"from next_offset. " +
		"If masked is true, secrets in it were replaced; write_file puts them back in lines that you leave unchanged."
	writeFileHelp = "Create or replace a file where commands run, with the folders above it."
	deliverHelp   = "Give files to the user. Put MEDIA:/absolute/path in the text for each. " +
		"Every tag gets a receipt; say that a file was sent only if its status is delivered."
)

// maxInline bounds a file that is read whole into memory, and the images of one result.
const maxInline = 5 << 20

func isImage(mediaType string) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType)
}

type readInput struct {
	Path string `json:"path" jsonschema:"The file, absolute or relative to the session's directory."`
	Place
	Offset uint `json:"offset,omitempty" jsonschema:"The next_offset of an earlier call."`
}

type readOutput struct {
	Path       string `json:"path"`
	Bytes      int64  `json:"bytes"`
	Text       string `json:"text"`
	NextOffset int    `json:"next_offset,omitempty"`
	Masked     bool   `json:"masked,omitempty"`
}

func (s *server) fileOptions(place Place) runtime.FileOptions {
	return runtime.FileOptions{Backend: place.Backend, FromLaunchDir: s.startsAfresh(terminalInput{Place: place})}
}

func (s *server) readFile(
	ctx context.Context, _ *mcp.CallToolRequest, in readInput,
) (*mcp.CallToolResult, *readOutput, error) {
	session, err := s.sessionOf(in.Place)
	if err != nil {
		return nil, nil, explain(err)
	}
	var content bytes.Buffer
	options := s.fileOptions(in.Place)
	options.MaxBytes = maxInline
	info, err := session.ReadFile(ctx, in.Path, &content, options)
	if err != nil {
		return nil, nil, explain(err)
	}
	out := &readOutput{Path: info.Path, Bytes: info.Size}
	if mediaType := http.DetectContentType(content.Bytes()); isImage(mediaType) {
		return &mcp.CallToolResult{
			Content: []mcp.Content{&mcp.ImageContent{Data: content.Bytes(), MIMEType: mediaType}},
		}, out, nil
	}
	if !utf8.Valid(content.Bytes()) {
		return nil, nil, explain(abi.Errorf(abi.Invalid, "the file is neither UTF-8 text nor an image").
			WithHint("examine it with the terminal tool"))
	}

	// The whole is masked before it is cut, so that no offset can split a secret.
	text, err := s.runtime.MaskSecrets(content.String())
	if err != nil {
		return nil, nil, explain(err)
	}
	limit, err := s.maxBytes()
	if err != nil {
		return nil, nil, explain(err)
	}
	out.Masked = text != content.String()
	start := int(min(in.Offset, uint(len(text))))
	end := min(start+limit, len(text))
	for end < len(text) && !utf8.RuneStart(text[end]) {
		end++
	}
	if out.Text = text[start:end]; end < len(text) {
		out.NextOffset = end
	}
	if out.Masked {
		s.masked.remember(out.Text)
	}
	return nil, out, nil
}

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
	ctx context.Context, _ *mcp.CallToolRequest, in writeInput,
) (*mcp.CallToolResult, *writeOutput, error) {
	session, err := s.sessionOf(in.Place)
	if err != nil {
		return nil, nil, explain(err)
	}
	content, err := s.contentToWrite(ctx, session, in)
	if err != nil {
		return nil, nil, explain(err)
	}
	info, err := session.WriteFile(ctx, in.Path, strings.NewReader(content), s.fileOptions(in.Place))
	if errors.Is(err, runtime.ErrNeedsApproval) {
		err = abi.AsError(err).WithHint("use the terminal tool with stdin, which can ask the user")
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

type deliverInput struct {
	Text string `json:"text" jsonschema:"Text with a MEDIA:<path> tag for each file."`
	Place
}

func (s *server) deliver(
	ctx context.Context, _ *mcp.CallToolRequest, in deliverInput,
) (*mcp.CallToolResult, *media.Reply, error) {
	session, err := s.sessionOf(in.Place)
	if err != nil {
		return nil, nil, explain(err)
	}
	reply, err := session.DeliverMedia(ctx, in.Backend, in.Text)
	if err != nil {
		return nil, nil, explain(err)
	}
	receipts, _ := json.Marshal(reply) // plain data always encodes
	result := &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(receipts)}}}
	room := int64(maxInline)
	for _, file := range reply.Attachments {
		if file.Status != media.Delivered {
			continue
		}
		if isImage(file.MediaType) && file.Bytes <= room {
			if data, err := os.ReadFile(file.Path); err == nil {
				result.Content = append(result.Content, &mcp.ImageContent{Data: data, MIMEType: file.MediaType})
				room -= file.Bytes
				continue
			}
		}
		link := url.URL{Scheme: "file", Path: filepath.ToSlash(file.Path)}
		result.Content = append(result.Content, &mcp.ResourceLink{
			URI: link.String(), Name: file.Name, MIMEType: file.MediaType, Size: &file.Bytes,
		})
	}
	return result, &reply, nil
}
