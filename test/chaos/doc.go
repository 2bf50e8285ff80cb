// Package chaos is the fault run: three nodes with the installed package and a
// three-member etcd do waits, turns, guards and holds of units and pods while
// faults are injected, and an oracle counts the broken promises.
//
//	./test/run -v ./test/chaos
//	READYGATE_CHAOS_SEED=7 READYGATE_CHAOS_WAITS=20000 ./test/run -v -timeout 1h ./test/chaos
//
// A run lasts until every fault has occurred READYGATE_CHAOS_ROUNDS times
// (default 1), READYGATE_CHAOS_WAITS waits have ended (default 1,000) and 20
// turns have been taken. More waits also bring more of them at once.
//
// The seed, random by default, fixes the order, targets and lengths of the
// faults and the script of each lane of the workload. How they interleave is up
// to the machine.
//
// The oracle takes readygate's word for nothing but the content of its history.
// The harness knows when each precondition held, and the units stamp their own
// starts and stops, all on the monotonic clock that the nodes share.
package chaos
