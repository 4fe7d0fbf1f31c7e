package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	subject   = "bench"
	bodyBytes = 1024
	// The most that may be unconfirmed, and the most that may be unacked.
	window   = 1000
	ackEvery = 100
	// The most that the publisher may be ahead of the consumer.
	inFlight = 4000
	warmup   = time.Second
)

// A load is what the publisher and the consumer of one run share.
type load struct {
	ctx                  context.Context
	stream               jetstream.JetStream
	noise                []byte
	sent                 uint64
	confirmed, delivered atomic.Uint64
}

// A publisher goes on until the load's context ends, or it fails.
type publisher func(*load) error

// nextBody waits until the consumer is close enough. A body is its number, and then random bytes.
func (l *load) nextBody() []byte {
	for l.sent >= l.delivered.Load()+inFlight && l.ctx.Err() == nil {
		time.Sleep(100 * time.Microsecond)
	}
	body := binary.LittleEndian.AppendUint64(make([]byte, 0, bodyBytes), l.sent)
	l.sent++
	return append(body, l.noise[l.sent*997%(1<<18):][:bodyBytes-len(body)]...)
}

func publishEach(l *load) error {
	var unconfirmed []jetstream.PubAckFuture
	for l.ctx.Err() == nil {
		if len(unconfirmed) == window {
			select {
			case <-unconfirmed[0].Ok():
			case err := <-unconfirmed[0].Err():
				return err
			case <-l.ctx.Done():
				return nil
			}
			unconfirmed = unconfirmed[1:]
			l.confirmed.Add(1)
		}
		future, err := l.stream.PublishAsync(subject, l.nextBody())
		if err != nil {
			return err
		}
		unconfirmed = append(unconfirmed, future)
	}
	return nil
}

// The server syncs an atomic batch once, and not for each message.
func publishAtomicBatches(l *load) error {
	for l.ctx.Err() == nil {
		batch := make([]*nats.Msg, window)
		for index := range batch {
			batch[index] = &nats.Msg{Subject: subject, Data: l.nextBody()}
		}
		if _, err := jetstreamext.PublishMsgBatch(l.ctx, l.stream, batch); err != nil {
			return err
		}
		l.confirmed.Add(window)
	}
	return nil
}

// The server confirms a fast batch in steps, as RabbitMQ confirms several messages at once.
func publishFastBatches(l *load) error {
	flow := jetstreamext.FastPublishFlowControl{Flow: window / 2, MaxOutstandingAcks: 2}
	batch, err := jetstreamext.NewFastPublisher(l.stream, flow)
	for err == nil && l.ctx.Err() == nil {
		var ack *jetstreamext.FastPubAck
		if ack, err = batch.Add(subject, l.nextBody()); err == nil {
			l.confirmed.Store(ack.AckSequence)
		}
	}
	return err
}

func (l *load) consume(message jetstream.Msg) error {
	expected, body := l.delivered.Load(), message.Data()
	if len(body) != bodyBytes || binary.LittleEndian.Uint64(body) != expected {
		return fmt.Errorf("message %d is lost, damaged or out of order", expected)
	}
	if l.delivered.Add(1)%ackEvery == 0 {
		return message.Ack()
	}
	return nil
}

func connect(address string) (jetstream.JetStream, error) {
	connection, err := nats.Connect(address)
	if err != nil {
		return nil, err
	}
	return jetstream.New(connection)
}

// measure returns the messages a second.
func measure(address string, setting setting, duration time.Duration) (float64, error) {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	publishing, err := connect(address)
	if err != nil {
		return 0, err
	}
	defer publishing.Conn().Close()
	consuming, err := connect(address)
	if err != nil {
		return 0, err
	}
	defer consuming.Conn().Close()
	stream, err := consuming.CreateStream(ctx, jetstream.StreamConfig{
		Name:               subject,
		Retention:          setting.retention,
		PersistMode:        setting.persistMode,
		AllowAtomicPublish: setting.syncs,
		AllowBatchPublish:  true,
	})
	if err != nil {
		return 0, err
	}
	config := jetstream.ConsumerConfig{Durable: subject, AckPolicy: jetstream.AckAllPolicy, MaxAckPending: window}
	consumer, err := stream.CreateConsumer(ctx, config)
	if err != nil {
		return 0, err
	}
	l := &load{ctx: ctx, stream: publishing, noise: make([]byte, 1<<18+bodyBytes)}
	rand.Read(l.noise)
	subscription, err := consumer.Consume(func(message jetstream.Msg) {
		if err := l.consume(message); err != nil {
			fail(err)
		}
	}, jetstream.PullMaxMessages(window))
	if err != nil {
		return 0, err
	}
	defer subscription.Stop()
	go func() { fail(setting.publish(l)) }()

	done := func() uint64 { return min(l.confirmed.Load(), l.delivered.Load()) }
	time.Sleep(warmup)
	before, began := done(), time.Now()
	time.Sleep(duration)
	return float64(done()-before) / time.Since(began).Seconds(), context.Cause(ctx)
}
