// Package guard tests restarts and reboots under guard, on three real masters.
package guard
