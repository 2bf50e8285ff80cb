//go:build node

// Command witness is what the fault run's units execute. It stamps their starts
// and stops on stdout, and can also play clients that stall.
package main

import (
	"cmp"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	switch args := os.Args[2:]; os.Args[1] {
	case "begin":
		mark("began", now(), "0")
	case "run":
		mark("ran", now(), "0")
		stay()
	case "serve": // DURATION FILE
		mark("ran", now(), "0")
		startup, err := time.ParseDuration(args[0])
		check(err)
		time.Sleep(startup)
		mark("ready", now(), "0")
		check(os.WriteFile(args[1], nil, 0o644))
		stay()
	case "stamp": // FILE, for a pod, whose output goes to kubelet
		file, err := os.OpenFile(args[0], os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		check(err)
		fmt.Fprintln(file, now())
		stay()
	case "end": // UNIT
		mark("ended", now(), waitStatus(args[0]))
	case "stall": // SOCKET GATE
		conns := stall(args[0], args[1])
		fmt.Println("stalling")
		stay()
		runtime.KeepAlive(conns)
	default:
		log.Fatalf("unknown command %q", os.Args[1])
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func stay() { time.Sleep(time.Hour) }

func now() int64 {
	var t unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_MONOTONIC, &t))
	return t.Nano()
}

func mark(what string, at int64, exit string) {
	fmt.Println("@", what, at, os.Getenv("INVOCATION_ID"), cmp.Or(os.Getenv("SERVICE_RESULT"), "-"), exit)
}

// waitStatus asks systemd how a failed unit's wait exited. It returns -1 if systemd cannot say.
func waitStatus(unit string) string {
	if os.Getenv("SERVICE_RESULT") == "success" {
		return "0"
	}
	shown, _ := exec.Command("systemctl", "show", "--property=ExecStartPre", unit).Output() // fails during a daemon-reexec
	if status := regexp.MustCompile(`readygate wait .*? code=exited ; status=(\d+)`).FindSubmatch(shown); status != nil {
		return string(status[1])
	}
	return "-1"
}

// stall makes more connections than a user may have. Each stops at some point
// of a request, and none reads its answer.
func stall(socket, gate string) (conns []net.Conn) {
	for i := range 300 {
		body := fmt.Sprintf(`{"id":"STALL%011d","gates":[%q],"timeout_ns":%d}`, os.Getpid()*1000+i, gate, time.Hour)
		request := fmt.Sprintf("POST /v1/wait HTTP/1.1\r\nHost: readygate\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		cuts := []int{0, 20, len(request) - 10, 0, 20, len(request) - 10, len(request)}
		conn, err := net.Dial("unix", socket)
		check(err)
		_, _ = conn.Write([]byte(request[:cuts[i%len(cuts)]])) // the daemon may have turned it away
		conns = append(conns, conn)
	}
	return conns
}
