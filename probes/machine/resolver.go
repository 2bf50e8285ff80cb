package machine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"readygate/gate"
	"readygate/probes/endpoint"
	"readygate/probes/files"
)

const (
	resolvConf = "/etc/resolv.conf"
	hostsFile  = "/etc/hosts"
	dnsPort    = 53
	// maxServers and serverTimeout are the C library's. The timeout applies if the caller sets no deadline.
	maxServers    = 3
	serverTimeout = 5 * time.Second
	// resendAfter is how long a UDP question waits before it is sent again.
	resendAfter = 500 * time.Millisecond
	// maxFileSize leaves room for a hosts file that is used as a block list.
	maxFileSize = 16 << 20
)

// A resolver is one lookup. Go's own would notice a change to its files up to 5 s late, and hides which server said what.
type resolver struct {
	servers  []netip.AddrPort // the one that answered last comes first
	names    dns.ClientConfig // for its search domains
	answered bool             // some server has replied, if only with an error
}

func readOptional(ctx context.Context, path string) ([]byte, error) {
	text, err := files.Read(ctx, path, maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

// systemResolver reads resolv.conf, which may name no server.
func systemResolver(ctx context.Context) (*resolver, error) {
	text, err := readOptional(ctx, resolvConf)
	if err != nil {
		return nil, err
	}
	config, err := dns.ClientConfigFromReader(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	r := &resolver{names: *config}
	host, _ := os.Hostname() // only for a default
	if _, domain, ok := strings.Cut(host, "."); ok && len(config.Search) == 0 {
		r.names.Search = []string{domain}
	}
	for _, server := range config.Servers {
		if ip, err := netip.ParseAddr(server); err == nil && len(r.servers) < maxServers {
			r.servers = append(r.servers, netip.AddrPortFrom(ip, dnsPort))
		}
	}
	return r, nil
}

// inHostsFile returns name's addresses in /etc/hosts.
func inHostsFile(ctx context.Context, name string) (found []netip.Addr, err error) {
	text, err := readOptional(ctx, hostsFile)
	isName := func(word string) bool { return strings.EqualFold(dns.Fqdn(word), dns.Fqdn(name)) }
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 1 && slices.ContainsFunc(words[1:], isName) {
			if ip, err := netip.ParseAddr(words[0]); err == nil {
				found = append(found, ip.Unmap())
			}
		}
	}
	return found, err
}

// validName reports whether name can be asked of DNS.
func validName(name string) bool {
	_, ok := dns.IsDomainName(name)
	return ok && name != "." && gate.ConsistsOf(name, "-_.")
}

// lookUp returns name's addresses. It asks for IPv6 ones only if enough rejects the IPv4 ones.
func (r *resolver) lookUp(ctx context.Context, name string, enough func([]netip.Addr) bool) (found []netip.Addr, failure error) {
	candidates := slices.DeleteFunc(r.names.NameList(name), func(full string) bool { return !validName(full) })
	verdict := "has no such name"
	for _, candidate := range candidates {
		for _, record := range []uint16{dns.TypeA, dns.TypeAAAA} {
			answer, err := r.ask(ctx, new(dns.Msg).SetQuestion(candidate, record))
			if err != nil && !r.answered {
				return nil, err
			} else if err != nil {
				failure = err // one search domain's failure does not end the search
				break
			}
			if answer.Rcode == dns.RcodeNameError {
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
	if failure != nil {
		return nil, failure
	}
	if len(candidates) > 1 {
		verdict += " (also tried under " + strings.Join(r.names.Search, ", ") + ")"
	}
	return nil, fmt.Errorf("%s %s", r.servers[0], verdict)
}

// ask tries each server in turn, with an equal share of the time that is left.
func (r *resolver) ask(ctx context.Context, query *dns.Msg) (*dns.Msg, error) {
	var faults []string
	for i, server := range r.servers {
		share := serverTimeout
		if deadline, ok := ctx.Deadline(); ok {
			share = time.Until(deadline) / time.Duration(len(r.servers)-i)
		}
		gate.Doing(ctx, fmt.Sprintf("asking %s for %s", server, query.Question[0].Name))
		limited, cancel := context.WithTimeout(ctx, share)
		answer, err := exchange(limited, &dns.Client{UDPSize: dns.DefaultMsgSize, Timeout: resendAfter}, server, query)
		if answer != nil && answer.Truncated {
			answer, err = exchange(limited, &dns.Client{Net: "tcp", Timeout: share}, server, query)
		}
		late := limited.Err() != nil || os.IsTimeout(err)
		cancel()
		switch r.answered = r.answered || err == nil; {
		case err != nil && late:
			err = errors.New("no answer in time")
		case err != nil:
			err = endpoint.WithoutAddresses(err)
		case answer.Rcode == dns.RcodeServerFailure:
			err = errors.New("server failure (SERVFAIL)")
		case answer.Rcode != dns.RcodeSuccess && answer.Rcode != dns.RcodeNameError:
			err = fmt.Errorf("it refuses to answer (%s)", dns.RcodeToString[answer.Rcode])
		default:
			r.servers = slices.Concat(r.servers[i:], r.servers[:i])
			return answer, nil
		}
		faults = append(faults, fmt.Sprintf("%s: %v", server, err))
	}
	return nil, errors.New(strings.Join(faults, "; "))
}

// exchange sends query again after each of the client's timeouts, until ctx ends.
func exchange(ctx context.Context, client *dns.Client, server netip.AddrPort, query *dns.Msg) (*dns.Msg, error) {
	conn, err := client.DialContext(ctx, server.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for {
		if answer, _, err := client.ExchangeWithConn(query, conn); !os.IsTimeout(err) {
			return answer, err
		}
	}
}

// addresses need not follow CNAMEs: a recursive server adds the target's records.
func addresses(answer *dns.Msg) (found []netip.Addr) {
	for _, record := range answer.Answer {
		if kind := record.Header().Rrtype; kind == dns.TypeA || kind == dns.TypeAAAA {
			if ip, err := netip.ParseAddr(dns.Field(record, 1)); err == nil {
				found = append(found, ip.Unmap())
			}
		}
	}
	return found
}
