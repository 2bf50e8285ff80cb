package cli

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"readygate/test/fixture"
)

// The documents are spelt out here, not imported, so that a renamed field fails a test.

type gatesDocument struct {
	Gates   []gateStatus `json:"gates"`
	Outcome string       `json:"outcome"`
	Unmet   []event      `json:"unmet"`
}

type gateStatus struct {
	Name   string        `json:"name"`
	State  string        `json:"state"`
	Since  time.Time     `json:"since"`
	Cause  string        `json:"cause"`
	Checks []checkStatus `json:"checks"`
}

type checkStatus struct {
	ID       string `json:"id"`
	Kind     string `json:"kind"`
	State    string `json:"state"`
	Advisory bool   `json:"advisory"`
	Message  string `json:"message"`
}

type historyDocument struct {
	Boots []struct {
		ID     string  `json:"id"`
		Offset int     `json:"offset"`
		Events []event `json:"events"`
	} `json:"boots"`
}

type event struct {
	Type     string   `json:"type"`
	Gates    []string `json:"gates"`
	Unit     string   `json:"unit"`
	Message  string   `json:"message"`
	Fallback string   `json:"fallback"`
	UID      int      `json:"uid"`
	Wait     struct {
		Took     time.Duration `json:"took_ns"`
		Bypassed []string      `json:"bypassed"`
		Spent    []struct {
			Cause string `json:"cause"`
		} `json:"spent"`
	} `json:"wait"`
}

// events returns this boot's events of one type.
func (h *host) events(typ string) []event {
	h.t.Helper()
	boots := decode[historyDocument](h.run("history", "--json").exits(0)).Boots
	equal(h.t, "the number of boots", len(boots), 1)
	return slices.DeleteFunc(boots[0].Events, func(e event) bool { return e.Type != typ })
}

// recorded waits for n events of a type, and fails if there are more.
func (h *host) recorded(n int, typ string) (events []event) {
	h.t.Helper()
	fixture.Eventually(h.t, func() error {
		if events = h.events(typ); len(events) < n {
			return fmt.Errorf("%d %s events, want %d", len(events), typ, n)
		}
		return nil
	})
	if len(events) > n {
		h.t.Fatalf("want %d %s events, but the history has %+v", n, typ, events)
	}
	return events
}

// only returns the one event of a type.
func (h *host) only(typ string) event {
	h.t.Helper()
	return h.recorded(1, typ)[0]
}

func (h *host) fellBack(reason string) {
	h.t.Helper()
	fixture.Eventually(h.t, func() error {
		if events := h.events("fallback"); !slices.ContainsFunc(events, func(e event) bool { return e.Fallback == reason }) {
			return fmt.Errorf("no fallback %s among %+v", reason, events)
		}
		return nil
	})
}

func get(client *http.Client, url string) (status int, body string, err error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	request.Close = true
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func (h *host) scrape() (text string) {
	h.t.Helper()
	fixture.Eventually(h.t, func() (err error) {
		_, text, err = get(http.DefaultClient, "http://"+h.metrics+"/metrics")
		return err
	})
	return h.hide(text)
}

// metric returns the value of a series, named as it is exposed.
func (h *host) metric(series string) float64 {
	h.t.Helper()
	text := h.scrape()
	_, rest, _ := strings.Cut(text, "\n"+series+" ")
	number, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(number, 64)
	if err != nil {
		h.t.Fatalf("no series %s in:\n%s", series, text)
	}
	return value
}

// exposes waits for one scrape that has all the samples, given without "readygate_".
func (h *host) exposes(samples ...string) {
	h.t.Helper()
	fixture.Eventually(h.t, func() error {
		text := h.scrape()
		for _, sample := range samples {
			if !strings.Contains(text, "\nreadygate_"+sample+"\n") {
				name, _, _ := strings.Cut(strings.Fields(sample)[0], "{")
				found := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return !strings.HasPrefix(line, "readygate_"+name) })
				return fmt.Errorf("want the sample %s, but have %s", sample, found)
			}
		}
		return nil
	})
}
