package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// ensureClaim makes the sandbox's claim. One that exists holds files, so it stays as it is.
func ensureClaim(host guest.Host, sandbox abi.Sandbox) (notices []string, _ error) {
	var claim struct {
		Spec *struct {
			StorageClassName string
			Resources        struct{ Requests struct{ Storage string } }
		}
	}
	if err := kubectl(host, "get_claim", &claim); err != nil {
		return nil, err
	}
	if claim.Spec == nil {
		if stateOf(sandbox).Claim {
			notices = append(notices, "the sandbox's claim was not found, so its home is empty")
		}
		return notices, kubectl(host, "create_claim", nil)
	}
	const stays = "%s is not applied: the claim has %q until `hermbox sessions purge` removes it with its files; " +
		"first save them with `hermbox files get`"
	if size := claim.Spec.Resources.Requests.Storage; mebibytes(size) != sandbox.Resources.DiskMB {
		notices = append(notices, fmt.Sprintf(stays, "terminal.container_disk", size))
	}
	if class := guest.Setting[string](sandbox, "storage_class"); class != "" && class != claim.Spec.StorageClassName {
		notices = append(notices, fmt.Sprintf(stays, "terminal.kubernetes_storage_class", claim.Spec.StorageClassName))
	}
	return notices, nil
}

// mebibytes reads the forms in which the server gives back a size in Mi. Any other is zero.
func mebibytes(quantity string) int {
	for i, unit := range []string{"Mi", "Gi", "Ti"} {
		if digits, ok := strings.CutSuffix(quantity, unit); ok {
			n, _ := strconv.Atoi(digits)
			return n << (10 * i)
		}
	}
	return 0
}
