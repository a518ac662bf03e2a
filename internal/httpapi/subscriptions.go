package httpapi

import (
	"context"
	"net/http"

	"stompgate/internal/broker"
)

// CreateSubscription implements ServerInterface.
func (a *API) CreateSubscription(w http.ResponseWriter, r *http.Request, topic, name string) {
	a.changeSubscription(w, r, broker.Source{Topic: topic, Subscription: name}, a.Sessions.CreateSubscription)
}

// DeleteSubscription implements ServerInterface.
func (a *API) DeleteSubscription(w http.ResponseWriter, r *http.Request, topic, name string) {
	a.changeSubscription(w, r, broker.Source{Topic: topic, Subscription: name}, a.Sessions.DeleteSubscription)
}

func (a *API) changeSubscription(w http.ResponseWriter, r *http.Request, source broker.Source,
	change func(context.Context, broker.Caller, broker.Source) error,
) {
	a.serve(w, r, route{}, func(c *call) error {
		if err := c.who.MayReceive(source); err != nil {
			return err
		}
		if err := change(r.Context(), c.caller(), source); err != nil {
			return err
		}
		buf := newBuffer()
		buf.b = append(appendSource(append(buf.b, '{'), source), '}')
		c.answer(http.StatusOK, buf)
		return nil
	})
}
