package httpapi

import (
	"net/http"

	"stompgate/internal/failure"
	"stompgate/internal/session"
)

// GetDeliveryAttribute implements ServerInterface.
func (a *API) GetDeliveryAttribute(w http.ResponseWriter, r *http.Request, id, name string) {
	a.serve(w, r, route{}, func(c *call) error {
		d, err := c.delivery(id)
		if err != nil {
			return err
		}
		value, err := attribute(d, name)
		if err != nil {
			return err
		}
		buf := newBuffer()
		buf.b = append(buf.b, value...)
		c.answer(http.StatusOK, buf)
		return nil
	})
}

// attribute looks name up in the delivery's own JSON, then in its body, and returns the value as JSON.
func attribute(d session.Delivery, name string) ([]byte, error) {
	own := d
	own.HasBody = d.HasBody && (name == "body" || name == "encoding") // else there is no need to encode it
	if value, _ := member(appendDelivery(nil, &own), name); value != nil {
		return value, nil
	}
	if !d.HasBody {
		return nil, bodyGone(&d)
	}
	value, isObject := member(d.Message.Body, name)
	switch {
	case !isObject:
		return nil, failure.New(failure.AttributeNotFound,
			"the delivery has no field %s, and its body is not a JSON object; get the body itself from .../body", quoted(name))
	case value != nil:
		return value, nil
	case name == "keys" || name == "items":
		return listMembers(d.Message.Body, name == "items"), nil
	}
	return nil, failure.New(failure.AttributeNotFound,
		`neither the delivery nor its body has a field %s; the attribute "keys" lists those of the body`, quoted(name))
}

// eachMember visits the members of a document in order, and reports whether all of it is one JSON object.
func eachMember(document []byte, visit func(name, value []byte)) bool {
	s := newScanner(document)
	if s.peek() != '{' {
		return false
	}
	for s.skipToken(); s.more(); {
		name := s.text()
		visit(name, s.value())
	}
	s.end()
	return s.err == nil
}

// member takes the last value of a repeated name, as jq, JavaScript and Python do.
func member(document []byte, name string) (found []byte, isObject bool) {
	isObject = eachMember(document, func(key, value []byte) {
		if string(key) == name {
			found = value
		}
	})
	return found, isObject
}

func listMembers(document []byte, withValues bool) []byte {
	var names []string
	values := map[string][]byte{}
	eachMember(document, func(key, value []byte) {
		name := string(key)
		if values[name] == nil {
			names = append(names, name)
		}
		values[name] = value
	})
	list := []byte{'['}
	for i, name := range names {
		list = appendSeparator(list, i)
		if !withValues {
			list = appendString(list, name)
			continue
		}
		list = append(appendString(append(list, '['), name), ',')
		list = append(append(list, values[name]...), ']')
	}
	return append(list, ']')
}
