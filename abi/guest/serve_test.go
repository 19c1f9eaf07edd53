package guest

import (
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
)

func TestExportsAnswerWithAReply(t *testing.T) {
	Register(Backend{Create: func(_ Host, sandbox abi.Sandbox) (abi.Created, error) {
		return abi.Created{State: sandbox.ID}, nil
	}})
	for _, test := range []struct{ export, input, want string }{
		{abi.ExportCreate, `{"id":"box","later":1}`, `{"result":{"state":"box"`},
		{abi.ExportCreate, `{`, `{"error":`},
		{abi.ExportCleanup, `{}`, `{"result":{}}`},
		{abi.ExportUpload, `{}`, `{"error":{"kind":"unsupported"`},
		{abi.ExportExecute, `{}`, `{"error":{"kind":"plugin_fault"`},
	} {
		if got := string(registered.serve(Host{}, test.export, []byte(test.input))); !strings.HasPrefix(got, test.want) {
			t.Errorf("%s of %s gave %s", test.export, test.input, got)
		}
	}
}
