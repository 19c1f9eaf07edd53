package tests

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testhost"
)

func TestDockerPullsWithCredentials(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	registry := u.engine.Registry(t)
	newImage := func() string { return "docker_image: " + registry + "/" + strings.ToLower(rand.Text()) }
	login := func(password string) {
		pair := base64.StdEncoding.EncodeToString([]byte(testhost.RegistryUser + ":" + password))
		u.Write(u.Home+"/.docker/config.json", fmt.Sprintf(`{"auths": {"https://%s": {"auth": %q}}}`, registry, pair))
	}

	u.set(newImage())
	wantFailure(t, u.exec(`true`), abi.Denied, "pulling "+registry)
	login("wrong")
	wantFailure(t, u.exec(`true`), abi.Denied, "pulling "+registry)
	login(testhost.RegistryPassword)
	if said, err := hermbox(u.User, "exec", "--", "ls /pulled").CombinedOutput(); err != nil || !strings.Contains(string(said), "pulling "+registry) {
		t.Errorf("%v: %s", err, said)
	}
	u.set(newImage() + ":absent")
	wantFailure(t, u.exec(`true`), abi.NotConfigured, "manifest")

	u.Write(u.Home+"/.docker/config.json", `{"credsStore": "test"}`)
	u.Write(u.Profile+"/.env", "OTHER_TOKEN=not-for-helpers\nPATH="+u.Project+":"+os.Getenv("PATH")+"\n")
	u.Write(u.Project+"/docker-credential-test", fmt.Sprintf("#!/bin/sh\n[ \"$1 $(cat)$OTHER_TOKEN\" = 'get %s' ] && echo '{\"Username\": %q, \"Secret\": %q}'\n",
		registry, testhost.RegistryUser, testhost.RegistryPassword))
	if err := os.Chmod(u.Project+"/docker-credential-test", 0o755); err != nil {
		t.Fatal(err)
	}
	u.set(newImage())
	u.prints(`ls /pulled`, "/pulled")
	// Now a container could have written the helper.
	u.set(newImage(), "docker_volumes: ['~/project:/p']")
	wantFailure(t, u.exec(`true`), abi.NotConfigured, "docker-credential-test is not in PATH")
}

func TestDockerContextWithTLS(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	relay := testhost.ServeRelay(t, must(tls.Listen("tcp", "127.0.0.1:0", server.TLS)), "unix", u.engine.Socket)
	id := fmt.Sprintf("%x", sha256.Sum256([]byte("remote")))
	u.Write(u.Home+"/.docker/contexts/meta/"+id+"/meta.json", `{"Name": "remote", "Endpoints": {"docker": {"Host": "tcp://`+relay.Address+`"}}}`)
	u.Write(u.Home+"/.docker/contexts/tls/"+id+"/docker/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	u.Write(u.Profile+"/.env", "DOCKER_HOST=\nDOCKER_CONTEXT=remote\n")
	if u.prints(`echo hello`, "hello"); relay.Connections() == 0 {
		t.Error("the context was not used")
	}

	u.Write(u.Profile+"/.env", "DOCKER_HOST=tcp://"+relay.Address+"\nDOCKER_TLS_VERIFY=1\n")
	if checks := must(u.rt.Health(t.Context(), "docker")); checks[0].OK || !strings.Contains(checks[0].Detail, "certificate") {
		t.Errorf("without the authority, doctor says %+v", checks)
	}
}
