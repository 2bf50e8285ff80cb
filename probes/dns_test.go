package probes

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"readygate/test/fixture"
	"readygate/test/probetest"
)

// serveDNS answers from a small zone, over UDP and TCP.
func serveDNS(t *testing.T, address string) {
	zone := map[string][]string{
		"master.test.": {"master.test. A 192.0.2.2", "master.test. A 192.0.2.1", "master.test. AAAA 2001:db8::1"},
		"six.test.":    {"six.test. AAAA 2001:db8::6"},
		"alias.test.":  {"alias.test. CNAME master.test.", "master.test. A 192.0.2.1"},
		"bare.test.":   {},
	}
	for i := range 100 {
		zone["many.test."] = append(zone["many.test."], fmt.Sprintf("many.test. A 192.0.2.%d", i))
	}
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		question, reply := query.Question[0], new(dns.Msg).SetReply(query)
		records, known := zone[question.Name]
		if strings.HasSuffix(question.Name, "broken.test.") {
			reply.Rcode = dns.RcodeServerFailure
		} else if !known {
			reply.Rcode = dns.RcodeNameError
		}
		for _, text := range records {
			if record, _ := dns.NewRR(text); record.Header().Rrtype == question.Qtype || record.Header().Rrtype == dns.TypeCNAME {
				reply.Answer = append(reply.Answer, record)
			}
		}
		if w.LocalAddr().Network() == "udp" {
			reply.Truncate(dns.MinMsgSize)
		}
		_ = w.WriteMsg(reply)
	})
	stream, err := net.Listen("tcp", address)
	fixture.Must(t, err)
	for _, server := range []*dns.Server{{PacketConn: silentDNS(t, address)}, {Listener: stream}} {
		started := make(chan struct{})
		server.Handler, server.NotifyStartedFunc = handler, func() { close(started) }
		go func() { _ = server.ActivateAndServe() }()
		<-started
		t.Cleanup(func() { _ = server.Shutdown() })
	}
}

func silentDNS(t *testing.T, address string) net.PacketConn {
	conn, err := net.ListenPacket("udp", address)
	fixture.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestDNSServer(t *testing.T) {
	server := fixture.FreeAddress(t)
	check := func(options string) string { return "dns: {server: '" + server + "', name: " + options + "}" }
	playLocal(t, "/", []localStep{{"", check("master.test"), "master.test does not resolve: " + server + ": connection refused"}})
	serveDNS(t, server)
	playLocal(t, "/", []localStep{
		{"", check("master.test"), ""},
		{"", check("master.test., addresses: [192.0.2.1, '2001:db8::1']"), ""},
		{"", check("master.test, addresses: 192.0.2.3"), "master.test resolves to 192.0.2.1, 192.0.2.2, 2001:db8::1, which lacks 192.0.2.3"},
		{"", check("six.test"), ""},
		{"", check("alias.test, addresses: 192.0.2.1"), ""},
		{"", check("many.test, addresses: 192.0.2.99"), ""},
		{"", check("localhost"), "localhost does not resolve: " + server + " has no such name"},
		{"", check("bare.test"), "…knows the name but has no address for it"},
		{"", check("broken.test"), "…server failure (SERVFAIL)"},
	})
}

func TestDNSServerThatIsSilent(t *testing.T) {
	server := silentDNS(t, "127.0.0.1:0").LocalAddr().String()
	probe := localProbe(t, "dns: {name: a.test, server: '"+server+"'}")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	probetest.Want(t, probe.Check(ctx), "a.test does not resolve: "+server+": no answer in time")
}
