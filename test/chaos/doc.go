// Package chaos is the fault run: three nodes with the installed package and a
// three-member etcd do waits, holds and turns while faults are injected, and an
// oracle counts the broken promises.
//
//	./test/run -v ./test/chaos
//	READYGATE_CHAOS_SEED=7 READYGATE_CHAOS_ROUNDS=8 ./test/run -v ./test/chaos
//
// A run lasts until every fault has occurred ROUNDS times (default 1), 1,000
// waits have ended and 20 turns have been taken.
//
// The seed, random by default, fixes the order, targets and lengths of the
// faults and the script of each lane of the workload. How they interleave is up
// to the machine.
//
// The oracle takes readygate's word for nothing but the content of its history.
// The harness knows when each precondition held, and the units stamp their own
// starts and stops, all on the monotonic clock that the nodes share.
package chaos
