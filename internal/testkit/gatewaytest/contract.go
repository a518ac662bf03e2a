package gatewaytest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

var repositoryRoot = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside the repository")
})

var contract = sync.OnceValues(func() (*openapi3.T, error) {
	root, err := repositoryRoot()
	if err != nil {
		return nil, err
	}
	spec, err := openapi3.NewLoader().LoadFromFile(filepath.Join(root, "api", "openapi.yaml"))
	if err != nil {
		return nil, err
	}
	// The published schemas leave room for later fields. Here, a field that is not documented is a mistake.
	for _, ref := range spec.Components.Schemas {
		if schema := ref.Value; len(schema.Properties) > 0 && schema.AdditionalProperties == (openapi3.AdditionalProperties{}) {
			schema.WithoutAdditionalProperties()
		}
	}
	return spec, nil
})

func checkResponse(ctx context.Context, req *http.Request, r *Response) error {
	spec, err := contract()
	if err != nil {
		return err
	}
	path := req.URL.EscapedPath()
	inAPI := strings.HasPrefix(path, "/v1/")
	if inAPI && r.Status >= http.StatusBadRequest && req.Method != http.MethodHead {
		if err := checkProblem(r); err != nil {
			return err
		}
	}
	route := findRoute(spec, req.Method, path)
	if route == nil {
		if inAPI && r.Status < http.StatusBadRequest && req.Method != http.MethodOptions {
			return errors.New("the route is not documented")
		}
		return nil
	}
	input := &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, Route: route},
		Status:                 r.Status,
		Header:                 r.Header,
		Options:                &openapi3filter.Options{IncludeResponseStatus: true, ExcludeResponseBody: isOpaque(route, r)},
	}
	return openapi3filter.ValidateResponse(ctx, input.SetBodyBytes(r.Body))
}

// isOpaque reports whether the documented body is a message's own bytes or plain text, and so has no schema to meet.
func isOpaque(route *routers.Route, r *Response) bool {
	documented := route.Operation.Responses.Status(r.Status)
	return documented != nil && r.Status == http.StatusOK && documented.Value.Content["application/json"] == nil
}

// checkProblem holds every error to the rules that a schema cannot state.
func checkProblem(r *Response) error {
	if kind := r.Header.Get("Content-Type"); kind != "application/problem+json" {
		return fmt.Errorf("an error has the Content-Type %q", kind)
	}
	if err := checkSchema("Problem", r.Body); err != nil {
		return err
	}
	var problem Problem
	if err := json.Unmarshal(r.Body, &problem); err != nil {
		return err
	}
	if problem.Status != r.Status || problem.Detail == "" {
		return errors.New("a problem must repeat its status and have a detail")
	}
	if (r.Status == http.StatusTooManyRequests || r.Status == http.StatusServiceUnavailable) && r.Header.Get("Retry-After") == "" {
		return errors.New("there is no Retry-After header")
	}
	return nil
}

func checkSchema(name string, document []byte) error {
	spec, err := contract()
	if err != nil {
		return err
	}
	schema := spec.Components.Schemas[name]
	if schema == nil {
		return fmt.Errorf("there is no schema %s", name)
	}
	var value any
	if err := json.Unmarshal(document, &value); err != nil {
		return err
	}
	return schema.Value.VisitJSON(value)
}

// findRoute matches the escaped path, so that %2F in a name stays in one segment.
func findRoute(spec *openapi3.T, method, path string) *routers.Route {
	if method == http.MethodHead {
		method = http.MethodGet
	}
	for template, item := range spec.Paths.Map() {
		if operation := item.Operations()[method]; operation != nil && matches(template, path) {
			return &routers.Route{Spec: spec, Path: template, PathItem: item, Method: method, Operation: operation}
		}
	}
	return nil
}

func matches(template, path string) bool {
	wanted, got := strings.Split(template, "/"), strings.Split(path, "/")
	if len(wanted) != len(got) {
		return false
	}
	for i, segment := range wanted {
		if segment != got[i] && !strings.HasPrefix(segment, "{") {
			return false
		}
	}
	return true
}
