package alert_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/agentotel/agentotel/alert"
	"github.com/agentotel/agentotel/event"
	"github.com/agentotel/agentotel/metrics"
)

func ExampleWatcher() {
	watcher, err := alert.NewWatcher(alert.Config{
		Service: "support-bot",
		Window:  metrics.WindowConfig{Capacity: 20},
		Notifiers: []*alert.Notifier{alert.Callback(func(_ context.Context, notice alert.Notice) error {
			fmt.Println(notice)
			return nil
		})},
	})
	if err != nil {
		log.Fatal(err)
	}

	// A host passes watcher.Add to the adapter as OnRunEnd.
	for i := range 60 {
		run := event.RunSummary{Outcome: event.OK}
		if 20 <= i && i < 30 {
			run.Outcome = event.Error
		}
		watcher.Add(run)
	}

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := watcher.Shutdown(ctx); err != nil {
		log.Print(err)
	}
	fmt.Println(watcher.Status().State)
	// Output:
	// alert firing for "support-bot": 4 of 20 runs failed (final error rate 20%, threshold 20%)
	// alert recovered for "support-bot": 2 of 20 runs failed (final error rate 10%, below 15%)
	// ok
}
