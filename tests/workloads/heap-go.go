// SPDX-License-Identifier: GPL-2.0

// A Go program whose goroutines call C's malloc, and leak 400 blocks of 25 bytes.
package main

// #include <stdlib.h>
// void *volatile kept;
// __attribute__((noinline)) void leak_in_c(void) { kept = malloc(25); }
import "C"

func main() {
	done := make(chan bool)
	for i := 0; i < 4; i++ {
		go func() {
			for j := 0; j < 100; j++ {
				C.leak_in_c()
			}
			done <- true
		}()
	}
	for i := 0; i < 4; i++ {
		<-done
	}
	println("done")
}
