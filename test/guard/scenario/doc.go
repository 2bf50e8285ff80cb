// Package scenario is day two on three real masters, whether units or pods run their control plane.
package scenario
