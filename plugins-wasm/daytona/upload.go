package main

import (
	"crypto/rand"
	"fmt"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// upload takes the route that Daytona's own clients do, which old and new toolboxes have.
func upload(host guest.Host, request abi.UploadRequest) error {
	c := client{host, request.Sandbox}
	boundary := rand.Text()
	part := func(field string) string {
		return fmt.Sprintf("--%s\r\nContent-Disposition: form-data; %s\r\n\r\n", boundary, field)
	}
	before := part(`name="files[0].path"`) + request.Path + "\r\n" + part(`name="files[0].file"; filename="file"`)
	after := "\r\n--" + boundary + "--\r\n"
	response, err := host.DoWith(guest.Request{
		Method:  "POST",
		URL:     c.toolbox(c.State, "/files/bulk-upload"),
		Headers: map[string]string{"Content-Type": "multipart/form-data; boundary=" + boundary},
		Body:    []byte(before),
	}, request.File, []byte(after))
	if err != nil {
		return err
	}
	return response.Decode(nil)
}
