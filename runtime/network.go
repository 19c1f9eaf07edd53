package runtime

// AllowHost adds an entry to terminal.network_allow in the profile's config.yaml.
func (r *Runtime) AllowHost(entry string) error {
	p, err := r.policies.Current()
	if err != nil {
		return err
	}
	return p.AllowHost(entry)
}
