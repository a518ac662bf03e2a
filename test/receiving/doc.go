// Package receiving checks, from outside and on every broker, that the gateway holds only what was asked for and
// destroys nothing. docs/receiving.md tells users what follows from these promises. On every broker:
//
//   - A receive that finds a backlog returns some of it, however large the message or slow the link.
//   - A delay hides only its own message, and outlasts its broker connection.
//   - What nobody has leased is given back when a receiver needs its memory or its connection. A receiver that finds
//     every connection held by leases and long polls gets a 429 within a second. Sends and settlements have their own.
//   - A message known to be past its time to live is not leased. It is given back, and never acked.
//   - The gateway never uses up a delivery limit, if the broker reports the count and the message can be sent again.
//
// AMQP, Artemis, the embedded broker and ActiveMQ's queues take single messages back. There, one idle time after a
// source's last receiver has left, the gateway holds only its leased and delayed messages, and an occasional receive
// takes no more than it asks for. On Artemis an ack may fetch one more, which goes back at once.
//
// Elsewhere only closing the connection gives messages back, two idle times after its last lease has ended. Each ack
// fetches one more message, and one that was dropped for lack of memory comes again only after that close. A message
// that is held on its last two deliveries holds the others of its connection with it.
//
// STOMPGATE_LONG=1 adds ActiveMQ 6, and the remaining pairs of RabbitMQ's versions, queue types and protocols.
//
// With STOMPGATE_TEST_RELEASE=1 it runs the released binary instead, to show which tests can tell the two apart.
package receiving
