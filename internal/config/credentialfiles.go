package config

// CredentialFiles returns the files that settings name as credentials, as the user wrote them.
func (c *Config) CredentialFiles() []string {
	if key := c.String("terminal.ssh_key"); key != "" {
		return []string{key}
	}
	return nil
}
