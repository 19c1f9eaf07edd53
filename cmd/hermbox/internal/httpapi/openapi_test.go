package httpapi

import (
	"encoding/json"
	"flag"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "write openapi.json from the routes")

type object = map[string]any

func TestOpenAPIIsInStepWithTheRoutes(t *testing.T) {
	want := string(must(json.MarshalIndent(specification(), "", "  "))) + "\n"
	if *update {
		if err := os.WriteFile("openapi.json", []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if openAPI != want {
		t.Error("openapi.json is stale; run go generate in this package")
	}
}

func TestManualListsEveryRoute(t *testing.T) {
	var listed, served []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]+ /v1/[^`?]*)").FindAllSubmatch(must(os.ReadFile("../../../../docs/http.md")), -1) {
		listed = append(listed, string(row[1]))
	}
	for _, route := range new(Server).routes() {
		served = append(served, route.pattern)
	}
	if !slices.Equal(listed, served) {
		t.Errorf("docs/http.md lists\n%q, and the routes are\n%q", listed, served)
	}
}

func specification() object {
	types, paths := schemas{}, map[string]object{}
	for _, route := range new(Server).routes() {
		method, template, _ := strings.Cut(route.pattern, " ")
		operation := object{
			"summary": route.summary,
			"responses": object{
				"200":     object{"description": "Success", "content": types.content(route.out)},
				"default": object{"$ref": "#/components/responses/Failure"},
			},
		}
		if route.in != nil {
			operation["requestBody"] = object{"required": true, "content": types.content(route.in)}
		}
		if all := parameters(template, route.query); all != nil {
			operation["parameters"] = all
		}
		if paths[template] == nil {
			paths[template] = object{}
		}
		paths[template][strings.ToLower(method)] = operation
	}
	return object{
		"openapi": "3.1.0",
		"info": object{
			"title":       "hermbox",
			"version":     "1",
			"description": "Responses may gain fields. A request with an unknown field or parameter is refused.",
		},
		"security": []object{{"token": []string{}}},
		"paths":    paths,
		"components": object{
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
			"responses":       object{"Failure": object{"description": "The call could not be made", "content": types.content(reflect.TypeFor[failure]())}},
			"schemas":         types,
		},
	}
}

func parameters(template, query string) (all []object) {
	for _, name := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(template, -1) {
		all = append(all, object{"name": name[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for name := range strings.FieldsSeq(query) {
		name, required := strings.CutSuffix(name, "*")
		schema := object{"type": "string"}
		switch name {
		case "follow", "approve", "settle", "recorded":
			schema = object{"type": "boolean"}
		case "timeout":
			schema = object{"type": "number", "minimum": 0}
		case "limit", "max_bytes":
			schema = object{"type": "integer", "minimum": 1}
		}
		all = append(all, object{"name": name, "in": "query", "required": required, "schema": schema})
	}
	return all
}

// schemas holds the named types that have been met.
type schemas map[string]object

func (s schemas) content(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[octets]():
		return object{"application/octet-stream": object{}}
	case reflect.TypeFor[event]():
		return object{"application/x-ndjson": object{"schema": s.of(t)}}
	}
	return object{"application/json": object{"schema": s.of(t)}}
}

func (s schemas) of(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.of(t.Elem())
	case reflect.Interface:
		return object{}
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Int, reflect.Int64, reflect.Uint32:
		return object{"type": "integer"}
	case reflect.Float64:
		return object{"type": "number"}
	case reflect.Slice:
		return object{"type": "array", "items": s.of(t.Elem())}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case reflect.Struct:
		if t.NumField() == 0 {
			return object{"type": "object"}
		}
		name := path.Base(t.PkgPath()) + "." + t.Name()
		s[name] = s.ofStruct(t)
		return object{"$ref": "#/components/schemas/" + name}
	}
	panic("no schema for " + t.String())
}

func (s schemas) ofStruct(t reflect.Type) object {
	properties, required := object{}, []string{}
	for _, field := range fieldsOf(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || name == "-" {
			continue
		}
		schema := s.of(field.Type)
		if options == "" {
			required = append(required, name)
			// In a request, a pointer only tells a missing field from an empty one.
			ours := t.PkgPath() == reflect.TypeFor[Server]().PkgPath()
			if kind := field.Type.Kind(); !ours && (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) {
				schema = object{"anyOf": []object{schema, {"type": "null"}}}
			}
		}
		if doc := field.Tag.Get("doc"); doc != "" {
			schema["description"] = doc
		}
		properties[name] = schema
	}
	return object{"type": "object", "properties": properties, "required": required}
}

// fieldsOf flattens embedded structs, as encoding/json does.
func fieldsOf(t reflect.Type) (all []reflect.StructField) {
	for field := range t.Fields() {
		if field.Anonymous {
			all = append(all, fieldsOf(field.Type)...)
		} else {
			all = append(all, field)
		}
	}
	return all
}
