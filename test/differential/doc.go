// Package differential judges the derived gates by the real etcd,
// kube-apiserver, scheduler and controller manager. It damages one file of a
// healthy master at a time, and compares what the gates say with what the
// program that names the file does.
//
//	go test -tags system ./test/differential                 # a sample that follows the commit
//	go test -tags system ./test/differential -args -seed 7   # another
//	go test -tags system,slow ./test/differential -timeout 30m -run EveryCase
package differential
