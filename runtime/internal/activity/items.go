package activity

import (
	"fmt"
	"iter"
	"slices"

	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// An Item is something that was done, or a command that is running, with all that was logged about it.
type Item struct {
	// Key stays the same when a running command ends.
	Key string `json:"key"`
	logfile.Entry
	// Undone is true if its change has been taken back.
	Undone bool `json:"undone,omitempty"`
	// Approvals and Hosts are oldest first.
	Approvals []logfile.Entry `json:"approvals,omitempty"`
	Hosts     []Host          `json:"hosts,omitempty"`
}

func newItem(mask masker, entry *logfile.Entry) *Item {
	item := &Item{Key: entry.Call, Entry: mask.entry(*entry)}
	item.Command = item.UnmarkedCommand()
	if entry.Kind != logfile.Command || entry.Call == "" {
		item.Key = fmt.Sprintf("%s-%x", entry.Kind, entry.Time.UnixNano())
	}
	return item
}

// A Host is one that was reached or refused.
type Host struct {
	Host     string `json:"host"`
	Port     int    `json:"port,omitempty"`
	Decision string `json:"decision"`
	Reason   string `json:"reason,omitempty"`
	// Entry would allow a host that was refused. It is empty if only the administrator can add it.
	Entry string `json:"entry,omitempty"`
	// Allowed is true if the configuration allows it by now.
	Allowed bool `json:"allowed,omitempty"`
}

// A Query picks the newest Limit items. An empty Session or Sandbox means any.
type Query struct {
	Session, Sandbox string
	Limit            int
}

// Items lists the commands that are running, and then what has been done, newest first.
func (m *Monitor) Items(query Query) ([]Item, error) {
	p := m.policies.CurrentOrLast()
	running, entries, err := m.read()
	if err != nil {
		return nil, err
	}
	stored := p.MaskForStorage(query.Session)
	isWanted := func(e *logfile.Entry) bool {
		return (query.Session == "" || e.Session == query.Session || e.Session == stored) &&
			(query.Sandbox == "" || e.Sandbox == query.Sandbox)
	}
	list := newList(p)
	for i := range running {
		if isWanted(&running[i]) {
			list.add(&running[i])
		}
	}
	limit := len(list.items) + query.Limit
	for entry := range entries {
		isOwned := list.join(entry)
		if !isOwned && len(list.items) < limit && isWanted(entry) {
			list.add(entry)
		}
	}
	return list.finish(), nil
}

// read returns the running commands and the log, each newest first. A command is logged before it stops
// being shown as running, so it is in exactly one of them.
func (m *Monitor) read() (running []logfile.Entry, entries iter.Seq[*logfile.Entry], err error) {
	running = m.running.entries()
	if entries, err = m.log.Entries(); err != nil || len(running) == 0 {
		return nil, entries, err
	}
	ended := map[string]bool{}
	for _, entry := range running {
		ended[entry.Call] = false
	}
	for entry := range entries {
		if _, isShown := ended[entry.Call]; isShown && entry.Kind == logfile.Command && entry.Status != "started" {
			ended[entry.Call] = true
		}
	}
	return slices.DeleteFunc(running, func(e logfile.Entry) bool { return ended[e.Call] }), entries, nil
}

// A list makes items of entries that come newest first, so that a command comes before all that is about it.
type list struct {
	policy *policy.Policy
	mask   masker
	items  []*Item
	byCall map[string]*Item
	undone map[change]bool
	listed map[listedHost]bool
}

type change struct {
	workspace string
	id        int
}

type listedHost struct {
	item *Item
	host Host
}

func newList(p *policy.Policy) *list {
	return &list{
		policy: p, mask: newMasker(p),
		byCall: map[string]*Item{}, undone: map[change]bool{}, listed: map[listedHost]bool{},
	}
}

func (l *list) add(entry *logfile.Entry) {
	item := newItem(l.mask, entry)
	item.Undone = l.isUndone(entry)
	if item.Key == entry.Call {
		l.byCall[entry.Call] = item
	}
	if entry.Kind == logfile.Network {
		l.addHost(item, entry)
	}
	l.items = append(l.items, item)
}

func (l *list) isUndone(entry *logfile.Entry) bool {
	return entry.Changed != nil && l.undone[change{entry.Workspace, entry.Changed.ID}]
}

// join adds an entry to the command that it is about, and reports whether that is listed. It must see
// every entry, since anybody may have undone a change.
func (l *list) join(entry *logfile.Entry) bool {
	if entry.Undoes != 0 && !l.isUndone(entry) {
		l.undone[change{entry.Workspace, entry.Undoes}] = true
	}
	item := l.byCall[entry.Call]
	if item == nil {
		return false
	}
	switch entry.Kind {
	case logfile.Decision:
		decision := *entry
		decision.Command, decision.Cut = "", 0 // the item has it
		item.Approvals = append(item.Approvals, l.mask.entry(decision))
	case logfile.Network:
		l.addHost(item, entry)
	}
	return true
}

func (l *list) addHost(item *Item, entry *logfile.Entry) {
	mask, network := l.mask.in(entry.Workspace).Mask, l.policy.Settings.Network
	host := Host{Host: mask(entry.Host), Port: entry.Port, Decision: entry.Decision, Reason: mask(entry.Reason)}
	if entry.Decision == "refused" && len(entry.Rules) > 0 {
		host.Allowed = coversEntry(network, entry.Rules[0])
		if !network.Closed && host.Host == entry.Host {
			host.Entry = entry.Rules[0]
		}
	}
	if key := (listedHost{item, host}); !l.listed[key] {
		l.listed[key], item.Hosts = true, append(item.Hosts, host)
	}
}

// coversEntry reports whether the rules allow all that an entry would.
func coversEntry(network policy.NetworkSettings, entry string) bool {
	wanted, err := egress.ParseRule(entry)
	return err == nil && slices.ContainsFunc(network.Rules.All(), func(rule egress.Rule) bool {
		return rule.Covers(wanted)
	})
}

func (l *list) finish() []Item {
	items := make([]Item, len(l.items))
	for i, item := range l.items {
		slices.Reverse(item.Approvals)
		slices.Reverse(item.Hosts)
		items[i] = *item
	}
	return items
}
