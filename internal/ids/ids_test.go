package ids_test

import (
	"net/url"
	"testing"

	"stompgate/internal/ids"
)

func TestIDsTellWhichGatewayIssuedThem(t *testing.T) {
	east := ids.New("east")
	id := east.Issue(ids.Delivery)
	if id == east.Issue(ids.Delivery) || url.QueryEscape(id) != id {
		t.Errorf("%q is repeated or not URL-safe", id)
	}
	if restarted := ids.New("east"); restarted.IsForeign(ids.Delivery, id) || restarted.IsForeign(ids.Transaction, "t_mine") {
		t.Error("an own id, or a client's, was taken for another gateway's")
	}
	if !ids.New("west").IsForeign(ids.Delivery, id) {
		t.Error("another gateway's id was not recognised")
	}
}
