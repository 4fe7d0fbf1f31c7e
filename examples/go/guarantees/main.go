// Shows Leveret's end-to-end guarantees with amqp091-go, and fails if one does not hold.
package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"time"
)

const patience = time.Minute

func main() {
	time.AfterFunc(patience, func() { log.Fatal("not finished after ", patience) })
	c := connect(cmp.Or(os.Getenv("AMQP_URL"), "amqp://guest:guest@localhost:5672/"))
	defer c.tidyUp()

	fmt.Println("unroutable ", unroutable(c))
	fmt.Println("retries    ", retries(c))
	fmt.Println("duplicates ", duplicates(c))
	fmt.Println("receipts   ", receipts(c))
	fmt.Println("order      ", order(c))
	fmt.Println("lease      ", lease(c))
	fmt.Println("delay      ", delay(c))
}

// check and must end the program at the first error, which keeps the demonstrations short.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect[T comparable](what string, found, wanted T) {
	if found != wanted {
		log.Fatalf("%s: %v, instead of %v", what, found, wanted)
	}
}
