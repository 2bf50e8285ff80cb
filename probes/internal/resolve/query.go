package resolve

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"readygate/gate"
)

const (
	// resendAfter is how long a UDP question waits before it is sent again.
	resendAfter = 500 * time.Millisecond
	// serverTimeout is the C library's, and applies if the caller sets no deadline.
	serverTimeout = 5 * time.Second
)

// Lookup returns name's addresses. It asks for IPv6 ones only if enough rejects the IPv4 ones.
func (c Config) Lookup(ctx context.Context, name string, enough func([]netip.Addr) bool) ([]netip.Addr, error) {
	l := lookup{servers: c.Servers}
	candidates, verdict := c.candidates(name), "has no such name"
	for _, candidate := range candidates {
		var found []netip.Addr
		for _, record := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA} {
			answer, err := l.ask(ctx, candidate, record)
			if err != nil && len(found) == 0 && !l.answered {
				return nil, err
			} else if err != nil {
				l.failure = err // one search domain's failure does not end the search
				break
			}
			if answer.RCode == dnsmessage.RCodeNameError {
				break
			}
			verdict = "knows the name but has no address for it"
			if found = append(found, addresses(answer)...); len(found) > 0 && enough(found) {
				break
			}
		}
		if len(found) > 0 {
			return found, nil
		}
	}
	if l.failure != nil {
		return nil, l.failure
	}
	if len(candidates) > 1 {
		verdict += " (also tried under " + strings.Join(c.Search, ", ") + ")"
	}
	return nil, fmt.Errorf("%s %s", l.servers[0], verdict)
}

type lookup struct {
	servers  []netip.AddrPort // the one that answered last comes first
	answered bool             // some server has replied, if only with an error
	failure  error
}

// ask tries each server in turn, with an equal share of the time that is left.
func (l *lookup) ask(ctx context.Context, name string, record dnsmessage.Type) (*dnsmessage.Message, error) {
	question := dnsmessage.Question{Type: record, Class: dnsmessage.ClassINET}
	var err error
	if question.Name, err = dnsmessage.NewName(name); err != nil {
		return nil, err
	}
	var faults []string
	for i, server := range l.servers {
		share := serverTimeout
		if deadline, ok := ctx.Deadline(); ok {
			share = time.Until(deadline) / time.Duration(len(l.servers)-i)
		}
		gate.Doing(ctx, fmt.Sprintf("asking %s for %s", server, name))
		serverCtx, cancel := context.WithTimeout(ctx, share)
		answer, err := exchange(serverCtx, "udp", server, question)
		if err == nil && answer.Truncated {
			answer, err = exchange(serverCtx, "tcp", server, question)
		}
		if err == nil {
			l.answered = true
			err = refusal(answer.RCode)
		} else if serverCtx.Err() != nil || os.IsTimeout(err) {
			err = errors.New("no answer in time")
		} else if call, ok := errors.AsType[*os.SyscallError](err); ok {
			err = call.Err
		}
		cancel()
		if err == nil {
			l.servers = append(l.servers[i:len(l.servers):len(l.servers)], l.servers[:i]...)
			return answer, nil
		}
		faults = append(faults, fmt.Sprintf("%s: %v", server, err))
	}
	return nil, errors.New(strings.Join(faults, "; "))
}

func refusal(code dnsmessage.RCode) error {
	switch code {
	case dnsmessage.RCodeSuccess, dnsmessage.RCodeNameError:
		return nil
	case dnsmessage.RCodeServerFailure:
		return errors.New("server failure (SERVFAIL)")
	case dnsmessage.RCodeRefused:
		return errors.New("it refuses to answer (REFUSED)")
	}
	return fmt.Errorf("error code %d", code)
}

func exchange(ctx context.Context, network string, server netip.AddrPort, question dnsmessage.Question) (*dnsmessage.Message, error) {
	query := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: uint16(rand.Uint32()), RecursionDesired: true},
		Questions: []dnsmessage.Question{question},
	}
	packet, err := query.Pack()
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, server.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	roundTrip := roundTripUDP
	if network == "tcp" {
		roundTrip = roundTripTCP
	}
	for {
		reply, err := roundTrip(conn, packet)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		} else if err != nil {
			return nil, err
		}
		var answer dnsmessage.Message
		if err := answer.Unpack(reply); err != nil && !answer.Truncated || !answer.Response || answer.ID != query.ID {
			return nil, errors.New("its reply is not a DNS answer to the question")
		}
		return &answer, nil
	}
}

func roundTripUDP(conn net.Conn, packet []byte) ([]byte, error) {
	if _, err := conn.Write(packet); err != nil {
		return nil, err
	}
	if err := conn.SetReadDeadline(time.Now().Add(resendAfter)); err != nil {
		return nil, err
	}
	reply := make([]byte, 4096)
	n, err := conn.Read(reply)
	return reply[:n], err
}

func roundTripTCP(conn net.Conn, packet []byte) ([]byte, error) {
	size := binary.BigEndian.AppendUint16(nil, uint16(len(packet)))
	if _, err := conn.Write(append(size, packet...)); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(conn, size); err != nil {
		return nil, err
	}
	reply := make([]byte, binary.BigEndian.Uint16(size))
	_, err := io.ReadFull(conn, reply)
	return reply, err
}

// addresses need not follow CNAMEs: a recursive server adds the target's records.
func addresses(answer *dnsmessage.Message) []netip.Addr {
	var found []netip.Addr
	for _, record := range answer.Answers {
		switch body := record.Body.(type) {
		case *dnsmessage.AResource:
			found = append(found, netip.AddrFrom4(body.A))
		case *dnsmessage.AAAAResource:
			found = append(found, netip.AddrFrom16(body.AAAA))
		}
	}
	return found
}
