// Package servers has the checks that ask a server: tcp, unix, cri, http and apiserver.
package servers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/endpoint"
	"readygate/probes/files"
	"readygate/probes/pki"
)

// quickAnswer is the longest that a failing answer may take and still count as cheap.
const quickAnswer = 20 * time.Millisecond

// HTTP passes when a GET is answered as asked.
type HTTP struct {
	URL      string            `key:"url" required:"http://127.0.0.1:10248/healthz" doc:"The URL to GET. Redirects are not followed."`
	Status   option.List       `key:"status" doc:"The statuses that pass, such as 200, 2xx or 200-399; by default 2xx."`
	Contains string            `key:"contains" doc:"Text that must be in the first MiB of the body."`
	Headers  map[string]string `key:"headers" doc:"Headers to send."`
	pki.TLS

	url         *endpoint.URL
	statuses    []statusRange
	header      http.Header
	credentials *pki.Credentials
}

type statusRange struct{ low, high int }

// Validate implements option.Validator.
func (h *HTTP) Validate() (err error) {
	if h.url, err = endpoint.ParseURL(h.URL, h.DefaultScheme()); err != nil {
		return option.Errorf("url", "url %w", err)
	}
	h.url.RawQuery = strings.ReplaceAll(h.url.RawQuery, " ", "%20")
	if len(h.Status) == 0 {
		h.Status = option.List{"2xx"}
	}
	h.header = http.Header{}
	for _, text := range h.Status {
		statuses, ok := parseStatusRange(text)
		if !ok {
			return option.Errorf("status", "%s is not a status, such as 200, 2xx or 200-399", option.Quote(text))
		}
		h.statuses = append(h.statuses, statuses)
	}
	for _, name := range slices.Sorted(maps.Keys(h.Headers)) {
		if !httpguts.ValidHeaderFieldName(name) {
			return option.Errorf("headers", "a header's name has a space, a colon or the like; want {Name: value}")
		}
		value := strings.TrimSpace(h.Headers[name])
		if !httpguts.ValidHeaderFieldValue(value) {
			return option.Errorf("headers", "the value of the header %s has a control character", name)
		}
		h.header.Add(name, value)
	}
	return h.CheckScheme("url", h.url)
}

func parseStatusRange(text string) (statusRange, bool) {
	low, high, isRange := strings.Cut(strings.ToLower(text), "-")
	if class, isClass := strings.CutSuffix(low, "xx"); isClass && !isRange {
		low, high = class+"00", class+"99"
	} else if !isRange {
		high = low
	}
	from, _ := strconv.Atoi(strings.TrimSpace(low))
	to, _ := strconv.Atoi(strings.TrimSpace(high))
	return statusRange{from, to}, 100 <= from && from <= to && to <= 599
}

// Describe implements gate.Describer.
func (h *HTTP) Describe() gate.Traits {
	return h.TraitsOf(networkPace(h.url.Target), []*endpoint.URL{h.url})
}

// Check implements gate.Probe.
func (h *HTTP) Check(ctx context.Context) (err error) {
	if h.credentials, err = h.Settings().Load(ctx, h.credentials); err != nil {
		return fmt.Errorf("%s: %w", h.url, err)
	}
	began := time.Now()
	v := &visit{header: h.header, credentials: h.credentials}
	defer v.close()
	if err := v.get(ctx, h.url); err != nil {
		return cheapIfRefused(fmt.Errorf("%s: %w", h.url, err))
	}
	gate.Doing(ctx, "reading the answer of "+h.url.String())
	if err = h.judge(v); err == nil {
		return nil
	}
	err = fmt.Errorf("%s %w", h.url, err)
	if endpoint.IsLoopback(h.url.Target) && time.Since(began) < quickAnswer && v.answer.StatusCode != http.StatusTooManyRequests {
		return gate.Cheap(err)
	}
	return err
}

// judge never quotes the body, which not every local user may be meant to read.
func (h *HTTP) judge(v *visit) error {
	if !slices.ContainsFunc(h.statuses, func(r statusRange) bool { return r.low <= v.answer.StatusCode && v.answer.StatusCode <= r.high }) {
		return fmt.Errorf("answers %s, want %s%s", v.status(), strings.Join(h.Status, " or "), v.advice())
	}
	if h.Contains == "" {
		return nil
	}
	wanted := gate.Secret(option.Quote(h.Contains)) // it may come from a file that only root can read
	// A body that streams on for ever passes as soon as it has the text.
	body := &io.LimitedReader{R: v.answer.Body, N: maxBody}
	switch err := files.Search(body, h.Contains); {
	case err == nil:
		return nil
	case body.N == 0:
		return fmt.Errorf("answers %s, but the first MiB of its body, the limit, does not contain %s", v.status(), wanted)
	case errors.Is(err, io.EOF):
		return fmt.Errorf("answers %s, but its body does not contain %s", v.status(), wanted)
	case endpoint.IsTimeout(err):
		return fmt.Errorf("does not finish its answer in time, which so far does not contain %s", wanted)
	}
	return fmt.Errorf("breaks off its answer, which so far does not contain %s", wanted)
}
