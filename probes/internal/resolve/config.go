// Package resolve looks up names in /etc/hosts and DNS as they are at this
// moment. Go's resolver keeps both files for 5 s, and consults /etc/hosts even
// when told which server to ask.
package resolve

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"readygate/probes/internal/safefile"
)

// The files that the system's resolver reads.
const (
	ConfigFile = "/etc/resolv.conf"
	HostsFile  = "/etc/hosts"
)

const (
	// Port is DNS's own.
	Port = 53
	// maxServers is as many as the C library uses.
	maxServers = 3
	// maxFileSize leaves room for a hosts file that is used as a block list.
	maxFileSize = 16 << 20
)

// A Config says whom to ask, and for which names.
type Config struct {
	Servers []netip.AddrPort
	Search  []string
	Dots    int  // a name with fewer is tried in the search domains first
	Default bool // resolv.conf names no server, so this host is asked
}

func readOptional(ctx context.Context, path string) (string, error) {
	text, err := safefile.Read(ctx, path, maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return string(text), err
}

func fields(line, commentMarks string) []string {
	if i := strings.IndexAny(line, commentMarks); i >= 0 {
		line = line[:i]
	}
	return strings.Fields(line)
}

// SystemConfig reads resolv.conf, with the C library's defaults.
func SystemConfig(ctx context.Context) (Config, error) {
	text, err := readOptional(ctx, ConfigFile)
	if err != nil {
		return Config{}, err
	}
	config := Config{Dots: 1}
	host, _ := os.Hostname() // only for a default
	if _, domain, ok := strings.Cut(host, "."); ok {
		config.Search = []string{domain}
	}
	for line := range strings.Lines(text) {
		if words := fields(line, "#;"); len(words) > 1 {
			config.set(words[0], words[1:])
		}
	}
	if len(config.Servers) == 0 {
		config.Default = true
		config.Servers = []netip.AddrPort{netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), Port)}
	}
	return config, nil
}

func (c *Config) set(keyword string, values []string) {
	switch keyword {
	case "nameserver":
		if ip, err := netip.ParseAddr(values[0]); err == nil && len(c.Servers) < maxServers {
			c.Servers = append(c.Servers, netip.AddrPortFrom(ip, Port))
		}
	case "search", "domain":
		c.Search = values
	case "options":
		for _, value := range values {
			if dots, ok := strings.CutPrefix(value, "ndots:"); ok {
				c.Dots, _ = strconv.Atoi(dots) // 0 if malformed, as in the C library
			}
		}
	}
}

// candidates returns the full names to try, in order.
func (c Config) candidates(name string) []string {
	if strings.HasSuffix(name, ".") {
		return []string{name}
	}
	var searched []string
	for _, domain := range c.Search {
		if domain = strings.Trim(domain, "."); domain != "" && ValidName(name+"."+domain) {
			searched = append(searched, name+"."+domain+".")
		}
	}
	if strings.Count(name, ".") >= c.Dots {
		return append([]string{name + "."}, searched...)
	}
	return append(searched, name+".")
}

// ValidName reports whether name can be asked of DNS.
func ValidName(name string) bool {
	name = strings.TrimSuffix(name, ".")
	for label := range strings.SplitSeq(strings.ToLower(name), ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	return len(name) <= 253
}

// Hosts returns name's addresses in /etc/hosts.
func Hosts(ctx context.Context, name string) ([]netip.Addr, error) {
	text, err := readOptional(ctx, HostsFile)
	var found []netip.Addr
	for line := range strings.Lines(text) {
		words := fields(line, "#")
		for i := 1; i < len(words); i++ {
			if !strings.EqualFold(strings.TrimSuffix(words[i], "."), strings.TrimSuffix(name, ".")) {
				continue
			}
			if ip, err := netip.ParseAddr(words[0]); err == nil {
				found = append(found, ip.Unmap())
			}
			break
		}
	}
	return found, err
}
