package httpapi

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"time"

	"github.com/hermbox/hermbox/runtime"
)

// questionsTimeout is how long a page that has frozen, and so cannot hang up, still counts as open.
const questionsTimeout = 20 * time.Second

type watchQuestionsRequest struct {
	Seen []string `json:"seen,omitempty" doc:"The ids from the last answer. The call waits until others are waiting, or for 20 s."`
}

type answerRequest struct {
	Answer string `json:"answer" doc:"One of the question's answers. It is a person's; never let a model give it."`
}

func (s *Server) questions() ([]runtime.WaitingQuestion, error) {
	all, err := s.runtime.Questions().List()
	return answerableHere(all), err
}

func (s *Server) watchQuestions(ctx context.Context, in watchQuestionsRequest) ([]runtime.WaitingQuestion, error) {
	ctx, cancel := s.whileServing(ctx, questionsTimeout)
	defer cancel()
	all, err := s.runtime.Questions().Watch(ctx, in.Seen)
	return answerableHere(all), err
}

// answerableHere takes away the answers that only a terminal can give.
func answerableHere(all []runtime.WaitingQuestion) []runtime.WaitingQuestion {
	for i, question := range all {
		if question.NeedsTerminal {
			all[i].Answers = []string{"deny"}
		}
	}
	return all
}

func (s *Server) answerQuestion() endpoint {
	e := gives(func(r *http.Request) (runtime.WaitingQuestion, error) {
		in, err := decode[answerRequest](r)
		if err != nil {
			return runtime.WaitingQuestion{}, err
		}
		reply := runtime.Reply{Answer: in.Answer, By: "the HTTP API"}
		if r.Header.Get("Origin") != "" { // a browser sends it, and no other page is let in
			reply.By = "the dashboard"
		}
		question, err := s.runtime.Questions().Answer(r.PathValue("id"), reply)
		if errors.Is(err, runtime.ErrNoQuestion) {
			err = withStatus(http.StatusNotFound, err)
		}
		return question, err
	})
	e.in = reflect.TypeFor[answerRequest]()
	return e
}
