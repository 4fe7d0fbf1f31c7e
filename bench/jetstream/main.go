// Measures NATS JetStream on work shaped like `leveret bench reliable`, with each of several settings.
//
// One connection publishes 1 KiB to a stream on disk, with at most 1,000 unconfirmed. Another consumes with at
// most 1,000 unacked, and acks every 100. A message counts once it is both confirmed and delivered.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

type setting struct {
	name string
	// Whether the server syncs before it confirms.
	syncs       bool
	persistMode jetstream.PersistModeType
	retention   jetstream.RetentionPolicy
	publish     publisher
}

func settings() (all []setting) {
	for _, retention := range []jetstream.RetentionPolicy{jetstream.InterestPolicy, jetstream.LimitsPolicy} {
		all = append(all,
			setting{"synced, a confirm for each", true, jetstream.DefaultPersistMode, retention, publishEach},
			setting{"synced, atomic batches", true, jetstream.DefaultPersistMode, retention, publishAtomicBatches},
			setting{"not synced, a confirm for each", false, jetstream.DefaultPersistMode, retention, publishEach},
			setting{"async writes, a confirm for each", false, jetstream.AsyncPersistMode, retention, publishEach},
			setting{"async writes, fast batches", false, jetstream.AsyncPersistMode, retention, publishFastBatches},
		)
	}
	return all
}

func main() {
	binary := flag.String("server", "nats-server", "the server's binary")
	port := flag.Int("port", 5750, "a free port on 127.0.0.1")
	duration := flag.Duration("time", 5*time.Second, "how long each run measures")
	runs := flag.Int("runs", 1, "report the median of this many")
	flag.Parse()
	if *runs < 1 || *duration <= 0 {
		log.Fatal("-runs and -time must be positive")
	}
	fmt.Println("| Setting | Retention | Messages a second | Peak memory, MiB |\n|---|---|--:|--:|")
	for _, setting := range settings() {
		var rates, peaks []float64
		for range *runs {
			rate, peak, err := measureAfresh(*binary, *port, setting, *duration)
			if err != nil {
				log.Fatalf("%s: %v", setting.name, err)
			}
			rates, peaks = append(rates, rate), append(peaks, peak)
		}
		fmt.Printf("| %s | %s | %.0f | %.0f |\n", setting.name, setting.retention, median(rates), median(peaks))
	}
}

func median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// measureAfresh starts a server with no data, and removes it afterwards.
func measureAfresh(binary string, port int, setting setting, duration time.Duration) (rate, peakMiB float64, err error) {
	address := fmt.Sprintf("127.0.0.1:%d", port)
	if other, err := net.Dial("tcp", address); err == nil {
		other.Close()
		return 0, 0, fmt.Errorf("port %d is in use: choose another with -port", port)
	}
	home, err := os.MkdirTemp("", "jetstream")
	if err != nil {
		return 0, 0, err
	}
	defer os.RemoveAll(home)
	config, syncInterval := filepath.Join(home, "server.conf"), "2m"
	if setting.syncs {
		syncInterval = "always"
	}
	text := fmt.Sprintf("listen: %s\njetstream { store_dir: %q, sync_interval: %q }\n", address, home, syncInterval)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return 0, 0, err
	}
	server := exec.Command(binary, "--config", config)
	if err := server.Start(); err != nil {
		return 0, 0, err
	}
	defer server.Wait()
	defer server.Process.Kill()
	if err := awaitServer(address); err != nil {
		return 0, 0, err
	}
	if rate, err = measure(address, setting, duration); err != nil {
		return 0, 0, err
	}
	peakMiB, err = peakMemoryMiB(server.Process.Pid)
	return rate, peakMiB, err
}

func awaitServer(address string) error {
	for range 200 {
		if connection, err := nats.Connect(address); err == nil {
			connection.Close()
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
	return errors.New("the server did not start")
}

func peakMemoryMiB(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}
