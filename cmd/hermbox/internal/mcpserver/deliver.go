package mcpserver

import (
	"context"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/runtime/media"
)

const deliverHelp = "Give files to the user. Put MEDIA:/absolute/path in the text for each. " +
	"Every tag gets a receipt; say that a file was sent only if its status is delivered."

type deliverInput struct {
	Text string `json:"text" jsonschema:"Text with a MEDIA:<path> tag for each file."`
	Place
}

func (s *server) deliver(
	ctx context.Context, _ *mcp.CallToolRequest, in deliverInput,
) (*mcp.CallToolResult, any, error) {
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
	if room < maxInline {
		return result, nil, nil // see isImage
	}
	return result, reply, nil
}
