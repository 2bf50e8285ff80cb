package host

import (
	"context"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/socket"
)

const (
	glanceInterval = 3 * time.Second  // how often a blocked wait asks what no event tells it
	staleAfter     = 10 * time.Second // when it derives its gates again, in case the kernel told of no edit
)

// A progress passes a wait's messages on, one at a time.
type progress struct {
	mu   sync.Mutex
	hear func(socket.WaitMessage)
	req  socket.WaitRequest
	last gate.Span // as the engine gave it
	told string    // what has been added to its cause
}

func (p *progress) send(message socket.WaitMessage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.req.Adopt(message)
	if message.Progress != nil {
		p.last, p.told = *message.Progress, ""
	}
	p.hear(message)
}

// request returns the wait with what its messages have settled so far.
func (p *progress) request() socket.WaitRequest {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.req
}

// end keeps a glance that is under way from being heard after the result.
func (p *progress) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = gate.Span{}
}

// glance follows a wait's cause with its provider's own error, once that has one:
// "connection refused" says nothing of why the server exits.
func (h *Host) glance(ctx context.Context, p *progress) {
	for gate.Sleep(ctx, glanceInterval) {
		h.refresh(likelyUnits, time.Now().Add(-staleAfter))
		p.mu.Lock()
		span := p.last
		p.mu.Unlock()
		g, _ := h.Engine.Gate(span.Gate)
		if g.ProvidedBy == "" || span.Phase != gate.PhaseCheck {
			continue
		}
		if state, _ := h.Runtimes.Of(g.ProvidedBy).State(ctx, g.ProvidedBy); state.LastError == "" {
			continue
		}
		provider := h.provider(ctx, span.Gate)
		p.mu.Lock()
		if span == p.last && provider != p.told && provider != "" {
			p.told, span.Cause = provider, gate.OneLine(span.Cause+"; "+provider)
			p.hear(socket.WaitMessage{Progress: &span})
		}
		p.mu.Unlock()
	}
}
