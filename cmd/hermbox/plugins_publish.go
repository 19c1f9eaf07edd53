package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/cmd/hermbox/internal/remote"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime"
)

// passwordVariable stands in for the prompt. Its name keeps it from commands.
const passwordVariable = "HERMBOX_SIGNING_PASSWORD"

func keyFlag() cli.Flag {
	return &cli.StringFlag{Name: "key", Usage: "the secret key's `FILE`, instead of hermbox/signing.key in the profile"}
}

// signingKey returns the key's path, and its password if the environment has one.
func signingKey(c *cli.Context, rt *runtime.Runtime) (path, password string, _ error) {
	config, err := rt.Config()
	if err != nil {
		return "", "", err
	}
	for _, v := range config.Env() {
		if v.Name == passwordVariable {
			password = v.Value
		}
	}
	if path = c.String("key"); path == "" {
		path = filepath.Join(config.Profile(), "hermbox", "signing.key")
	}
	return path, password, nil
}

func pluginsKeygenCommand() *cli.Command {
	return &cli.Command{
		Name:  "keygen",
		Usage: "make a minisign key for signing plugins",
		Description: `It prints the public key, and saves it beside the secret one as .pub. The password is
asked for, or taken from ` + passwordVariable + `.

Example:
  hermbox plugins keygen`,
		Flags:  []cli.Flag{keyFlag()},
		Before: takes(),
		Action: withRuntime(generateKey),
	}
}

func generateKey(c *cli.Context, rt *runtime.Runtime) error {
	path, password, err := signingKey(c, rt)
	if err != nil {
		return err
	}
	if _, statErr := os.Lstat(path); statErr != nil && password == "" && interactive() {
		if password, err = choosePassword(c); err != nil {
			return err
		}
	}
	public, err := plugins.GenerateKey(path, password)
	if err != nil {
		return err
	}
	say("saved the secret key as %s; publish the public key below", path)
	if password == "" {
		say("warning: the secret key has no password")
	}
	_, err = fmt.Println(public)
	return err
}

func choosePassword(c *cli.Context) (string, error) {
	password, err := promptSecret(c.Context, "Password for the key (empty for none): ")
	if err != nil || password == "" {
		return "", err
	}
	repeated, err := promptSecret(c.Context, "Once more: ")
	if err == nil && repeated != password {
		err = abi.Errorf(abi.Invalid, "the passwords differ").WithHint("try again")
	}
	return password, err
}

func pluginsSignCommand() *cli.Command {
	return &cli.Command{
		Name:      "sign",
		Usage:     "sign a plugin",
		ArgsUsage: "FILE",
		Description: `It writes FILE.minisig, which install and push look for.

Example:
  hermbox plugins sign mybox.wasm`,
		Flags:  []cli.Flag{keyFlag()},
		Before: takes("FILE"),
		Action: withRuntime(signPlugin),
	}
}

func signPlugin(c *cli.Context, rt *runtime.Runtime) error {
	path := c.Args().First()
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return usagef(c, "%s is a folder; name the .wasm file", path)
	}
	f, err := plugins.Read(path)
	if err != nil {
		return err
	}
	keyPath, password, err := signingKey(c, rt)
	if err != nil {
		return err
	}
	signature, err := plugins.Sign(f, keyPath, func() (string, error) {
		switch {
		case password != "":
			return password, nil
		case interactive():
			return promptSecret(c.Context, "Password for the key: ")
		}
		return "", abi.Errorf(abi.NotConfigured, "%s needs its password", keyPath).WithHint("set %s", passwordVariable)
	})
	if err != nil {
		return err
	}
	return publishFile(path+plugins.SignatureSuffix, signature)
}

func pluginsPushCommand() *cli.Command {
	return &cli.Command{
		Name:      "push",
		Usage:     "publish a plugin and its signature in an OCI registry",
		ArgsUsage: "FILE oci://REGISTRY/REPOSITORY[:TAG]",
		Description: `The tag is the plugin's version unless one is given. Sign in with ` + "`docker login`" + `.
It prints the address to install from.

Example:
  hermbox plugins push mybox.wasm oci://registry.example/acme/mybox`,
		Before: takes("FILE", "the oci:// address"),
		Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
			host, err := rt.Host()
			if err != nil {
				return err
			}
			f, err := plugins.Read(c.Args().First())
			if err != nil {
				return err
			}
			signer, err := f.Signer()
			if err != nil {
				return err
			}
			if signer == nil {
				say("warning: it is not signed; see `hermbox plugins sign --help`")
			}
			address, digest, err := remote.Push(c.Context, host, f, c.Args().Get(1))
			if err != nil {
				return err
			}
			say("pushed %s as the artifact %s; the plugin's own sha256 is %s", f.Manifest().Name, digest, f.SHA256())
			_, err = fmt.Println(address)
			return err
		}),
	}
}
