package fakemodel

import (
	"encoding/json"
	"strings"
)

// The readers ignore errors: a part of another shape, such as a message that is one string, holds no result.

func readAnthropic(body []byte) (tools, results []string) {
	var request struct {
		Tools    []struct{ Name string }
		Messages []struct {
			Content []struct {
				Type    string
				Content json.RawMessage
			}
		}
	}
	_ = json.Unmarshal(body, &request)
	for _, tool := range request.Tools {
		tools = append(tools, tool.Name)
	}
	for _, message := range request.Messages {
		for _, block := range message.Content {
			if block.Type == "tool_result" {
				results = append(results, textOf(block.Content))
			}
		}
	}
	return tools, results
}

func anthropicEvents(id string, call *Call) []object {
	block, delta, reason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": Done}, "end_turn"
	if call != nil {
		block = object{"type": "tool_use", "id": id, "name": call.Tool, "input": object{}}
		delta, reason = object{"type": "input_json_delta", "partial_json": encode(call.Input)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	return []object{
		{"type": "message_start", "message": object{
			"id": "msg_" + id, "type": "message", "role": "assistant", "model": "fake", "content": []any{},
			"usage": usage,
		}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage},
		{"type": "message_stop"},
	}
}

// An openAITool is a tool, or a namespace of them.
type openAITool struct {
	Type, Name string
	Tools      []openAITool
}

func openAINames(prefix string, tools []openAITool) (names []string) {
	for _, tool := range tools {
		switch {
		case tool.Type == "namespace":
			names = append(names, openAINames(tool.Name+".", tool.Tools)...)
		case tool.Name == "":
			names = append(names, tool.Type)
		default:
			names = append(names, prefix+tool.Name)
		}
	}
	return names
}

func readOpenAI(body []byte) (tools, results []string) {
	var request struct {
		Tools []openAITool
		Input []struct {
			Type   string
			Tools  []openAITool
			Output json.RawMessage
		}
	}
	_ = json.Unmarshal(body, &request)
	tools = openAINames("", request.Tools)
	for _, item := range request.Input {
		tools = append(tools, openAINames("", item.Tools)...)
		if strings.HasSuffix(item.Type, "_call_output") {
			results = append(results, textOf(item.Output))
		}
	}
	return tools, results
}

func openAIEvents(id string, call *Call) []object {
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": Done}}}
	if call != nil {
		item = object{"type": "function_call", "call_id": id, "name": call.Tool, "arguments": encode(call.Input)}
		if text, ok := call.Input.(string); ok {
			item = object{"type": "custom_tool_call", "call_id": id, "name": call.Tool, "input": text}
		}
		if namespace, name, ok := strings.Cut(call.Tool, "."); ok {
			item["namespace"], item["name"] = namespace, name
		}
	}
	response := object{"id": "resp_" + id}
	return []object{
		{"type": "response.created", "response": response},
		{"type": "response.output_item.done", "item": item},
		{"type": "response.completed", "response": response},
	}
}

func readGoogle(body []byte) (tools, results []string) {
	var request struct {
		Tools    []struct{ FunctionDeclarations []struct{ Name string } }
		Contents []struct {
			Parts []struct{ FunctionResponse json.RawMessage }
		}
	}
	_ = json.Unmarshal(body, &request)
	for _, group := range request.Tools {
		for _, tool := range group.FunctionDeclarations {
			tools = append(tools, tool.Name)
		}
	}
	for _, content := range request.Contents {
		for _, part := range content.Parts {
			if part.FunctionResponse != nil {
				results = append(results, string(part.FunctionResponse))
			}
		}
	}
	return tools, results
}

func googleEvents(id string, call *Call) []object {
	part := object{"text": Done}
	if call != nil {
		part = object{"functionCall": object{"id": id, "name": call.Tool, "args": call.Input}}
	}
	return []object{{"candidates": []object{{
		"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP",
	}}}}
}
