// The sprites backend runs commands in Fly.io's Sprites. It is not bundled: it is built
// and installed as a third party's plugin is.
//
// A sprite has no start or stop. It pauses when it is left alone, and any request wakes it.
package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func init() {
	guest.Register(guest.Backend{Create: create, Execute: execute, Cleanup: cleanup, Doctor: doctor})
}

func main() {}

func sprites(sandbox abi.Sandbox, path string) string {
	return guest.URL(sandbox, "url", "/v1/sprites"+path)
}

// api makes a request that can safely arrive twice.
func api(host guest.Host, method, url string, in, out any) error {
	return explain(guest.Retry(func() error { return host.JSON(method, url, in, out) }))
}

func explain(err error) error {
	if guest.Status(err) == 401 {
		return guest.Hint(err, "check SPRITES_TOKEN")
	}
	return err
}

// goneAsWrongURL is for a request that names no sprite, and so cannot find one gone.
func goneAsWrongURL(err error) error {
	if err != nil && guest.IgnoreGone(err) == nil {
		return abi.Errorf(abi.NotConfigured, "%w", err).WithHint("check terminal.sprites_url")
	}
	return err
}

type sprite struct {
	Name   string `json:"name"`
	Config size   `json:"config,omitzero"`
}

type size struct {
	CPUs      int `json:"cpus,omitempty"`
	RAMMB     int `json:"ram_mb,omitempty"`
	StorageGB int `json:"storage_gb,omitempty"`
}

func create(host guest.Host, sandbox abi.Sandbox) (abi.Created, error) {
	want := sprite{Name: sandbox.ID}
	if r := sandbox.Resources; r != nil {
		want.Config = size{CPUs: int(math.Ceil(r.CPU)), RAMMB: r.MemoryMB, StorageGB: (r.DiskMB + 1023) / 1024}
	}
	// Looking first spares the limit on creations.
	var have sprite
	created := abi.Created{State: "created"}
	find := func() error { return api(host, "GET", sprites(sandbox, "/"+sandbox.ID), nil, &have) }
	err := find()
	if err != nil && guest.IgnoreGone(err) == nil {
		if sandbox.Persistent && sandbox.State != "" {
			created.Notices = append(created.Notices, "the sprite was not found, so this is a new one without its files: "+
				"it was deleted, or SPRITES_TOKEN is now another organisation's")
		}
		if err = api(host, "POST", sprites(sandbox, ""), want, &have); guest.Status(err) == 409 {
			err = find() // as when the answer to an earlier attempt was lost
		}
	}
	if err != nil {
		return abi.Created{}, fmt.Errorf("creating a sprite: %w", goneAsWrongURL(err))
	}
	if created.Home, err = home(host, sandbox); err != nil {
		return abi.Created{}, fmt.Errorf("asking for the sprite's home: %w", err)
	}
	var unconfirmed []string
	for _, resource := range []struct {
		key        string
		want, have int
	}{
		{"cpu", want.Config.CPUs, have.Config.CPUs},
		{"memory", want.Config.RAMMB, have.Config.RAMMB},
		{"disk", want.Config.StorageGB, have.Config.StorageGB},
	} {
		if resource.want != 0 && resource.want != resource.have {
			unconfirmed = append(unconfirmed, "terminal.container_"+resource.key)
		}
	}
	if unconfirmed != nil {
		created.Notices = append(created.Notices, "the service sizes a sprite itself, and does not confirm "+
			strings.Join(unconfirmed, ", ")+"; 0 leaves the choice to it")
	}
	return created, nil
}

// cleanup leaves a persistent sprite to pause by itself.
func cleanup(host guest.Host, sandbox abi.Sandbox) error {
	method := "DELETE"
	if sandbox.Persistent {
		if sandbox.State != "" {
			return nil
		}
		method = "GET" // after a failed create, the host must hear if there is no token
	}
	err := api(host, method, sprites(sandbox, "/"+sandbox.ID), nil, nil)
	if guest.Status(err) == 404 && sandbox.State != "" {
		return probe(host, sandbox) // a wrong address says 404 too
	}
	return guest.IgnoreGone(err)
}

// probe fails unless the address is the API's, and the token is accepted there.
func probe(host guest.Host, sandbox abi.Sandbox) error {
	return goneAsWrongURL(api(host, "GET", sprites(sandbox, "?max_results=1&prefix=hermbox-"), nil, &struct{}{}))
}

func doctor(host guest.Host, sandbox abi.Sandbox) (abi.Diagnosis, error) {
	err := probe(host, sandbox)
	return abi.Diagnosis{Checks: []abi.Check{guest.Check("API", "SPRITES_TOKEN is accepted", err)}}, nil
}
