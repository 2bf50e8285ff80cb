// Package deploy holds what is installed beside the binary: units, examples,
// alert rules, the config's schema and the packaging. Its only code is their tests.
package deploy
