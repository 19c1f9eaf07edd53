// Package fields varies a value one field at a time, for tests that no field is overlooked.
package fields

import (
	"reflect"
)

// Filled returns a value in which nothing is empty: each list and map has one entry, each string is
// "a", each number 1 and each flag true.
func Filled[T any]() T {
	var value T
	fill(reflect.ValueOf(&value).Elem(), "", func(string) bool { return false })
	return value
}

// Variants returns copies of [Filled] that each differ in one field, by its path, such as
// "Flags.IsRemote". The path of a map's key ends in ".key".
func Variants[T any]() map[string]T {
	var (
		paths []string
		probe T
	)
	fill(reflect.ValueOf(&probe).Elem(), "", func(path string) bool {
		paths = append(paths, path)
		return false
	})
	variants := map[string]T{}
	for _, path := range paths {
		var value T
		fill(reflect.ValueOf(&value).Elem(), "", func(at string) bool { return at == path })
		variants[path[1:]] = value
	}
	return variants
}

func fill(v reflect.Value, path string, differs func(path string) bool) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			fill(value, path+"."+field.Name, differs)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), path, differs)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), path, differs)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, path+".key", differs)
		fill(value, path, differs)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Bool:
		v.SetBool(!differs(path))
	case reflect.Int:
		v.SetInt(choose[int64](differs(path), 2, 1))
	default: // a string, or any
		v.Set(reflect.ValueOf(choose(differs(path), "b", "a")).Convert(v.Type()))
	}
}

func choose[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
