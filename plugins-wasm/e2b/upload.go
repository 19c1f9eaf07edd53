package main

import (
	"crypto/rand"
	"net/url"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// upload sends a form, since the envd of an older template takes no raw body.
func upload(host guest.Host, request abi.UploadRequest) error {
	c := client{host, request.Sandbox}
	boundary := rand.Text()
	before := "--" + boundary + "\r\nContent-Disposition: form-data; name=\"file\"; filename=\"file\"\r\n\r\n"
	response, err := host.DoWith(guest.Request{
		Method:  "POST",
		URL:     c.envdURL("/files?" + url.Values{"path": {request.Path}}.Encode()),
		Headers: map[string]string{"Content-Type": "multipart/form-data; boundary=" + boundary},
		Body:    []byte(before),
	}, request.File, []byte("\r\n--"+boundary+"--\r\n"))
	if err != nil {
		return err
	}
	return response.Decode(nil)
}
