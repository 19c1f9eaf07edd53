package runtime

// OfAgent returns the session of the same id in the jail that a described agent has for this project. Its
// commands get the agent's program, hosts and stand-ins, and [Session.Run] starts the agent as described.
func (s *Session) OfAgent(name string) *Session {
	return &Session{runtime: s.runtime, id: s.id, agent: name}
}
