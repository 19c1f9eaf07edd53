package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/hermbox/hermbox/abi/guest"
)

// usualMaxDisk is what an organisation may have until it asks for more. The default of
// terminal.container_disk is five times that.
const usualMaxDisk = 10

// A size is in whole processors and gigabytes. Zero leaves the choice to Daytona.
type size struct {
	CPU    float64 `json:"cpu,omitempty"`
	Memory float64 `json:"memory,omitempty"`
	Disk   float64 `json:"disk,omitempty"`
}

func (c client) wantedSize() size {
	r := c.Resources
	if r == nil {
		return size{}
	}
	return size{
		CPU:    math.Ceil(r.CPU),
		Memory: math.Ceil(float64(r.MemoryMB) / 1024),
		Disk:   math.Ceil(float64(r.DiskMB) / 1024),
	}
}

func refusesDisk(err error) bool {
	status := guest.Status(err)
	return (status == 400 || status == 403) && strings.Contains(strings.ToLower(err.Error()), "disk")
}

// resize changes what it can of a sleeping sandbox. A refusal must not keep the user from
// their files, so it is left for differences to report.
func (c client) resize(b box) (box, error) {
	change := c.wantedSize()
	if change.CPU == b.CPU {
		change.CPU = 0
	}
	if change.Memory == b.Memory {
		change.Memory = 0
	}
	if change.Disk = min(change.Disk, usualMaxDisk); change.Disk <= b.Disk { // a disk only grows
		change.Disk = 0
	}
	if change == (size{}) {
		return b, nil
	}
	if err := c.api("POST", "/"+b.ID+"/resize", change, nil); err != nil {
		c.host.Logf("resizing: %v", err)
	}
	return c.findSettled()
}

// differences names each setting that the sandbox does not follow.
func (c client) differences(b box) (notices []string) {
	want := c.wantedSize()
	for _, resource := range []struct {
		key, unit  string
		want, have float64
	}{
		{"cpu", "processors", want.CPU, b.CPU},
		{"memory", "GB of memory", want.Memory, b.Memory},
		{"disk", "GB of disk", want.Disk, b.Disk},
	} {
		if resource.want != 0 && resource.want != resource.have {
			notices = append(notices, fmt.Sprintf(
				"the sandbox has %v %s, since Daytona would not give it the %v of terminal.container_%s",
				resource.have, resource.unit, resource.want, resource.key))
		}
	}
	fixed := func(name, have string) {
		if want := c.setting(name); want != "" && want != have {
			notices = append(notices, fmt.Sprintf("the sandbox keeps its files, and with them the %s %q; %q applies after "+
				"`hermbox sessions purge` has deleted them, so first save them with `hermbox files get`",
				name, have, want))
		}
	}
	fixed("image", b.Labels[imageLabel])
	fixed("target", b.Target)
	return notices
}
