Feature: A transaction reaches the broker as STOMP describes it
  On STOMP 1.1 with the standard dialect, the broker gets the client's operations in the client's order, between BEGIN
  and COMMIT or ABORT, on one connection, and every frame names the transaction.

  A STOMP client chooses its subscription's id. The gateway makes one up, so "(its own)" stands for the id of the
  SUBSCRIBE on which the broker delivered the messages.

  Background:
    Given a recording broker whose queue "orders" holds the messages "m-1234" and "m-9012"

  Scenario Outline: An ack and a nack are taken back, through <client>
    Given <client> has received both from "orders" on subscription "<subscription>"
    When it begins transaction "t-0001"
    And it acks "m-1234"
    And it nacks "m-9012"
    And it aborts
    Then the broker got exactly:
      | command | transaction | message-id | subscription   |
      | BEGIN   | t-0001      |            |                |
      | ACK     | t-0001      | m-1234     | <subscription> |
      | NACK    | t-0001      | m-9012     | <subscription> |
      | ABORT   | t-0001      |            |                |

    Examples:
      | client           | subscription |
      | the STOMP client | s-5678       |
      | the HTTP API     | (its own)    |

  Scenario Outline: An ack, a send and a nack are committed, through <client>
    Given <client> has received both from "orders" on subscription "<subscription>"
    When it begins transaction "t-0002"
    And it acks "m-1234"
    And it sends "invoice for 42" to "invoices"
    And it nacks "m-9012"
    And it commits
    Then the broker got exactly:
      | command | transaction | message-id | subscription   | destination     | body           |
      | BEGIN   | t-0002      |            |                |                 |                |
      | ACK     | t-0002      | m-1234     | <subscription> |                 |                |
      | SEND    | t-0002      |            |                | /queue/invoices | invoice for 42 |
      | NACK    | t-0002      | m-9012     | <subscription> |                 |                |
      | COMMIT  | t-0002      |            |                |                 |                |

    Examples:
      | client           | subscription |
      | the STOMP client | s-5678       |
      | the HTTP API     | (its own)    |

  Scenario Outline: An ack, a send and a nack are taken back, through <client>
    Given <client> has received both from "orders" on subscription "<subscription>"
    When it begins transaction "t-0002"
    And it acks "m-1234"
    And it sends "invoice for 42" to "invoices"
    And it nacks "m-9012"
    And it aborts
    Then the broker got exactly:
      | command | transaction | message-id | subscription   | destination     | body           |
      | BEGIN   | t-0002      |            |                |                 |                |
      | ACK     | t-0002      | m-1234     | <subscription> |                 |                |
      | SEND    | t-0002      |            |                | /queue/invoices | invoice for 42 |
      | NACK    | t-0002      | m-9012     | <subscription> |                 |                |
      | ABORT   | t-0002      |            |                |                 |                |

    Examples:
      | client           | subscription |
      | the STOMP client | s-5678       |
      | the HTTP API     | (its own)    |
