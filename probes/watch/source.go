package watch

import (
	"errors"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// mountPause makes one event of the many mounts of a starting pod, since each event has all paths looked up again.
const mountPause = 100 * time.Millisecond

// A sourceKind is a descriptor through which the kernel tells of one kind of change.
type sourceKind struct {
	what   string
	events int16
	open   func() (fd int, err error)
	rearm  func(fd int)  // nil if poll does that itself
	pause  time.Duration // after each event
}

var (
	mounts    = sourceKind{"the mount table", unix.POLLPRI, openMountTable, nil, mountPause}
	hostname  = sourceKind{"the hostname", unix.POLLPRI, openHostname, nil, 0}
	addresses = sourceKind{"network addresses", unix.POLLIN, openAddresses, drain, 0}
	routes    = sourceKind{"network routes", unix.POLLIN, openRoutes, drain, 0}
	clock     = sourceKind{"the clock", unix.POLLIN, openClockTimer, drain, 0}
)

// The files are not opened with os.Open, because Go's own poller would then
// consume their events.
func openMountTable() (int, error) {
	return unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func openHostname() (int, error) {
	return unix.Open("/proc/sys/kernel/hostname", unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func openAddresses() (int, error) {
	return openNetlink(unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR)
}

func openRoutes() (int, error) { return openNetlink(unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE) }

func openNetlink(groups uint32) (int, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return -1, err
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// openClockTimer returns a timer that never expires, but is cancelled by each step of the clock.
func openClockTimer() (int, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return -1, err
	}
	never := unix.ItimerSpec{Value: unix.NsecToTimespec(math.MaxInt64)}
	if err := unix.TimerfdSettime(fd, unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET, &never, nil); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// drain discards what is queued. An error, such as netlink's overrun or the
// timer's cancellation, is cleared by the read that returns it.
func drain(fd int) {
	var discard [64]byte
	for {
		if n, err := unix.Read(fd, discard[:]); err != nil || n == 0 {
			return
		}
	}
}

type source struct {
	subscribers subscribers
	quit        int           // an eventfd that ends the listener
	done        chan struct{} // nil if there is no listener
}

// source returns the source of that kind, and starts it if need be. The caller holds h.mu.
func (h *Hub) source(kind *sourceKind) *source {
	src := h.sources[kind]
	if src == nil {
		src = &source{subscribers: subscribers{}}
		h.sources[kind] = src
	}
	if src.done != nil {
		return src
	}
	fd, err := kind.open()
	if err != nil {
		h.degrade(kind.what, err)
		return src
	}
	if src.quit, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		_ = unix.Close(fd)
		h.degrade(kind.what, err)
		return src
	}
	src.done = make(chan struct{})
	go h.listen(kind, src, fd)
	return src
}

func (h *Hub) listen(kind *sourceKind, src *source, fd int) {
	defer close(src.done)
	defer unix.Close(fd)
	//nolint:gosec // descriptors fit in 32 bits
	fds := []unix.PollFd{{Fd: int32(fd), Events: kind.events}, {Fd: int32(src.quit), Events: unix.POLLIN}}
	for {
		_, err := unix.Poll(fds, -1)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			h.mu.Lock()
			h.degrade(kind.what, err)
			h.mu.Unlock()
			return
		}
		if fds[1].Revents != 0 {
			return
		}
		if kind.rearm != nil {
			kind.rearm(fd)
		}
		h.mu.Lock()
		h.files.notify(src.subscribers, false)
		if kind == &mounts {
			h.files.remounted()
		}
		h.mu.Unlock()
		time.Sleep(kind.pause)
	}
}

func (s *source) close() {
	if s.done == nil {
		return
	}
	_, _ = unix.Write(s.quit, []byte{0: 1, 7: 0}) // adding to a new eventfd cannot fail
	<-s.done
	_ = unix.Close(s.quit)
}
