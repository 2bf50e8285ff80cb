package probes

import (
	"bytes"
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
	"readygate/probes/internal/remote"
)

// quickAnswer is the longest that a failing answer may take and still count as cheap.
const quickAnswer = 20 * time.Millisecond

// HTTP passes when a GET is answered as asked.
type HTTP struct {
	URL      string            `key:"url" doc:"The URL to GET. Redirects are not followed."`
	Status   option.List       `key:"status" doc:"The statuses that pass, such as 200, 2xx or 200-399; by default 2xx."`
	Contains string            `key:"contains" doc:"Text that must be in the first MiB of the body."`
	Headers  map[string]string `key:"headers" doc:"Headers to send."`
	TLS

	url         *remote.URL
	statuses    []statusRange
	header      http.Header
	credentials *remote.Credentials
}

type statusRange struct{ low, high int }

// Validate implements option.Spec.
func (h *HTTP) Validate() (err error) {
	if h.URL == "" {
		return option.Errorf("url", "url is required, such as http://127.0.0.1:10248/healthz")
	}
	if h.url, err = remote.ParseURL(h.URL, h.defaultScheme()); err != nil {
		return option.Errorf("url", "url %w", err)
	}
	h.url.RawQuery = strings.ReplaceAll(h.url.RawQuery, " ", "%20")
	if len(h.Status) == 0 {
		h.Status = option.List{"2xx"}
	}
	h.statuses, h.header = nil, http.Header{}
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
	if err := h.validate(); err != nil {
		return err
	}
	return h.checkScheme("url", h.url)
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

// Subject implements option.Subjecter: the URL without its secrets.
func (h *HTTP) Subject() string { return h.url.String() }

func (h *HTTP) scope() Scope { return h.client([]*remote.URL{h.url}) }

// Hints implements gate.Hinter.
func (h *HTTP) Hints() gate.Hints { return gate.Hints{Paths: h.scope().Files} }

// Pace implements gate.Pacer.
func (h *HTTP) Pace() gate.Pace { return networkPace(h.url.Target) }

// Check implements gate.Probe.
func (h *HTTP) Check(ctx context.Context) (err error) {
	if h.credentials, err = h.settings().Load(ctx, h.credentials); err != nil {
		return fmt.Errorf("%s: %w", h.url, err)
	}
	began := time.Now()
	visit := remote.Visit{Header: h.header, Credentials: h.credentials}
	defer visit.Close()
	response, err := visit.Get(ctx, h.url)
	if err != nil {
		return cheapIfRefused(fmt.Errorf("%s: %w", h.url, err))
	}
	gate.Doing(ctx, "reading the answer of "+h.url.String())
	if err = h.judge(response); err == nil {
		return nil
	}
	err = fmt.Errorf("%s %w", h.url, err)
	if h.url.Target.IsLoopback() && time.Since(began) < quickAnswer && response.Status != http.StatusTooManyRequests {
		return gate.Cheap(err)
	}
	return err
}

// judge never quotes the body, which not every local user may be meant to read.
func (h *HTTP) judge(response *remote.Response) error {
	if !slices.ContainsFunc(h.statuses, func(r statusRange) bool { return r.low <= response.Status && response.Status <= r.high }) {
		return fmt.Errorf("answers %s, want %s%s", response.StatusText(), strings.Join(h.Status, " or "), statusAdvice(response))
	}
	if h.Contains == "" {
		return nil
	}
	// A body that streams on for ever passes as soon as it has the text.
	var body []byte
	for chunk := make([]byte, 32<<10); len(body) < remote.MaxBody; {
		n, err := response.Read(chunk[:min(len(chunk), remote.MaxBody-len(body))])
		unsearched := max(0, len(body)-len(h.Contains))
		body = append(body, chunk[:n]...)
		switch {
		case bytes.Contains(body[unsearched:], []byte(h.Contains)):
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("answers %s, but its body does not contain %s", response.StatusText(), option.Quote(h.Contains))
		case err != nil:
			return fmt.Errorf("%w, which so far does not contain %s", err, option.Quote(h.Contains))
		}
	}
	return fmt.Errorf("answers %s, but the first MiB of its body, the limit, does not contain %s", response.StatusText(), option.Quote(h.Contains))
}

func statusAdvice(response *remote.Response) string {
	switch {
	case response.Status/100 == 3 && response.Header.Get("Location") != "":
		return "; redirects are not followed"
	case response.WantsTLS():
		return "; it speaks TLS, so use https://"
	}
	return ""
}
