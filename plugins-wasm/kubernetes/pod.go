package main

import (
	"cmp"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// startTimeout leaves time for a cluster to add a node and pull an image.
const startTimeout = 8 * time.Minute

type cause struct{ Reason, Message string }

func (c cause) String() string { return strings.Trim(c.Reason+": "+c.Message, ": ") }

// The zero pod is one that does not exist.
type pod struct {
	Metadata struct{ DeletionTimestamp string }
	Status   struct {
		cause
		Phase      string
		Conditions []struct {
			cause
			Status string
		}
		ContainerStatuses []struct {
			Name  string
			State containerState
		}
	}
}

type containerState struct {
	Running             *struct{}
	Waiting, Terminated cause
}

// container passes over those that the cluster has added.
func (p pod) container() containerState {
	for _, status := range p.Status.ContainerStatuses {
		if status.Name == "sandbox" {
			return status.State
		}
	}
	return containerState{}
}

func (p pod) removed() bool { return p.Status.Phase == "" || p.Metadata.DeletionTimestamp != "" }

func (p pod) ended() bool {
	return p.removed() || p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded" ||
		p.container().Terminated != cause{}
}

func (p pod) running() bool { return !p.ended() && p.container().Running != nil }

// whyNotRunning says why a pod is not running.
func (p pod) whyNotRunning() string {
	container := p.container()
	switch {
	case p.removed():
		return "was deleted"
	case p.Status.Reason == "DeadlineExceeded":
		return "reached terminal.kubernetes_deadline_seconds"
	case container.Terminated.Reason == "OOMKilled":
		return "ran out of memory; raise terminal.container_memory"
	case p.ended():
		return "has ended: " + cmp.Or(p.Status.cause, container.Terminated, cause{Reason: p.Status.Phase}).String()
	}
	why := container.Waiting
	for _, condition := range p.Status.Conditions {
		if condition.Status == "False" {
			why = cmp.Or(why, condition.cause)
		}
	}
	return "is waiting: " + why.String()
}

// awaitPod polls, because `kubectl wait` would sit out a failure that is plain at once.
func awaitPod(host guest.Host) error {
	deadline := time.Now().Add(startTimeout)
	for pause := 200 * time.Millisecond; ; pause = min(pause*3/2, 3*time.Second) {
		time.Sleep(pause)
		var p pod
		if err := kubectl(host, "get_pod", &p); err != nil || p.running() {
			return err
		}
		switch container := p.container(); {
		case strings.Contains(container.Terminated.Message, "executable file not found"):
			return abi.Errorf(abi.Unsupported, "the image has no bash").
				WithHint("set terminal.kubernetes_image to an image that has it")
		case strings.Contains(container.Waiting.Reason, "Image"), strings.HasSuffix(container.Waiting.Reason, "Error"):
			return abi.Errorf(abi.NotConfigured, "the pod %s", p.whyNotRunning()).
				WithHint("check terminal.kubernetes_image, and kubernetes_service_account for a private one")
		case p.ended(), time.Now().After(deadline):
			return abi.Errorf(abi.Unreachable, "the pod did not start: it %s", p.whyNotRunning()).
				WithHint("see `kubectl get events`")
		}
	}
}
