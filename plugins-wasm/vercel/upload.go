package main

import (
	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func upload(host guest.Host, request abi.UploadRequest) error {
	c, err := recorded(host, request.Sandbox)
	if err != nil {
		return err
	}
	response, err := host.DoWith(guest.Request{
		Method:  "POST",
		URL:     c.sessionURL("/fs/write"),
		Headers: map[string]string{"Content-Type": "application/gzip", "X-Cwd": "/"},
	}, request.Archive, nil)
	if err != nil {
		return err
	}
	return response.Decode(nil)
}
